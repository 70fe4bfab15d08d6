/* Making settings from their sources. Loading keeps no global state and neither prints nor exits,
 * so any thread may do it. */
#ifndef CONF_LOAD_H
#define CONF_LOAD_H

#include "conf/settings.h"

/* NULL if anything is wrong, and then `errors` has gained a line for each fault, up to a cap. When
 * memory runs out, `errors` may have failed too. */
struct settings *settings_load(const struct settings_source *source, struct buffer *errors);
/* Accepts NULL. */
void settings_free(struct settings *settings);

/* Adds every setting that has a value to `out`, in the form of a configuration file. */
void settings_write(const struct settings *settings, struct buffer *out);

/* Whether the two differ in settings that only a restart can change. Adds the keys of those to
 * `keys`, with commas between. If memory runs out, the answer is yes and `keys` has failed. */
bool settings_need_restart(const struct settings *running, const struct settings *loaded,
                           struct buffer *keys);

#endif
