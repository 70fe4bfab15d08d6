/* The keys of a [rule NAME] section, declared once. Their offsets are in struct cache_rule. */
#ifndef CONF_RULE_TABLE_H
#define CONF_RULE_TABLE_H

#include "conf/cache_rules.h"
#include "conf/setting_type.h"

extern const struct setting rule_table[];
extern const size_t rule_table_length;

#define EACH_RULE_KEY(setting)                                                                     \
    for (const struct setting *(setting) = rule_table; (setting) < rule_table + rule_table_length; \
         (setting)++)

/* NULL if no key has that spelling. */
const struct setting *rule_table_find(struct span key);

/* Adds the rules as sections. The profiles' are comments, since `profile` already brings them. */
void rule_table_write(const struct cache_rules *rules, struct buffer *out);

#endif
