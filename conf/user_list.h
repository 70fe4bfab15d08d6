/* The users of an htpasswd file. Immutable once loaded, so any thread may ask it. */
#ifndef CONF_USER_LIST_H
#define CONF_USER_LIST_H

#include "conf/faults.h"
#include "conf/password_hash.h"

#define USER_NAME_LIMIT 255

struct user {
    struct span name;
    const char *hash; /* as the file has it */
    enum password_scheme scheme;
    unsigned line;
};

struct user_list;

/* Blocks. NULL after adding faults. A user whose hash cannot be checked is left out, with a
 * warning. Neither quotes a hash. `named_at` is where the path was. */
struct user_list *user_list_load(const char *path, struct place named_at, struct faults *faults,
                                 struct warnings *warnings);
/* Accepts NULL. */
void user_list_free(struct user_list *list);

/* NULL if there is none. Letter case counts, as it does for Apache. */
const struct user *user_list_find(const struct user_list *list, struct span name);
/* Some user, always the same for one name; NULL if the list is empty. */
const struct user *user_list_stand_in(const struct user_list *list, struct span name);

#endif
