/* Every setting, declared once. To add one, give it a field in struct settings and a row in the
 * table, then run "make reference". */
#ifndef CONF_SETTING_TABLE_H
#define CONF_SETTING_TABLE_H

#include "conf/setting_type.h"
#include "conf/spelling.h"

#define SETTING_LIMIT 128
#define THREAD_LIMIT 256

extern const struct setting setting_table[];
extern const size_t setting_table_length;

#define EACH_SETTING(setting)                                                                      \
    for (const struct setting *(setting) = setting_table;                                          \
         (setting) < setting_table + setting_table_length; (setting)++)

/* NULL if no key has that spelling. */
const struct setting *setting_table_find(struct span key);
/* The key that is most like it. */
struct spelling setting_table_nearest(struct span key);

#endif
