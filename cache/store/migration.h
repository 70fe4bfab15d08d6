/* Moving a cache of format 1 into the present one, in steps that are each one commit. The new
 * database records how far it has come and what has been purged meanwhile, so it goes on after any
 * stop. Body files stay as they are. For the store's thread. */
#ifndef CACHE_STORE_MIGRATION_H
#define CACHE_STORE_MIGRATION_H

#include "cache/store/writer.h"

struct migration;

/* Sets *result, or leaves it NULL if there is nothing to migrate, and *state to what the old
 * database knew. It writes nothing, but sets aside one that is damaged. 0, or the error. */
int migration_open(struct migration **result, const struct folder *folder,
                   struct state_record *state);
/* Accepts NULL. */
void migration_free(struct migration *migration);
/* Frees it, and deletes what is left of the old database. Accepts NULL. */
void migration_abandon(struct migration *migration);

/* Whether somebody has deleted the old database. */
bool migration_is_given_up(const struct migration *migration);

/* For changes on their way to the writer: has the removals cover what is still to be moved. Those
 * that the disk refuses are failed and taken out. */
void migration_note_removals(struct migration *migration, struct writer *writer,
                             struct list *changes);

enum migration_progress {
    MIGRATION_ADVANCED,
    MIGRATION_HELD_UP, /* by the disk */
    MIGRATION_DONE,    /* the old database is gone */
};

enum migration_progress migration_advance(struct migration *migration, struct writer *writer);

#endif
