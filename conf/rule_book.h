/* The entries of a list, packed tightly with where each was written, so that a match can name the
 * rule behind it. A zeroed book is empty. */
#ifndef CONF_RULE_BOOK_H
#define CONF_RULE_BOOK_H

#include "conf/faults.h"

#define RULE_LENGTH_LIMIT 255
#define RULE_COUNT_LIMIT 10000000
#define RULE_SCOPE_LIMIT 63

enum rule_effect {
    RULE_INCLUDES,
    RULE_EXCLUDES,         /* overrides every entry in its scope, as in Adblock */
    RULE_EXCLUDES_BROADER, /* overrides those that are not more specific, as in dnsmasq */
};

/* A file with exceptions has a scope of its own, from 1 up, so that a published list cannot undo
 * the entries of another. All other entries are in scope 0. */
struct rule_role {
    uint8_t scope;
    enum rule_effect effect;
};

/* One entry of a list. When a list hands it out, it is valid for as long as the list. */
struct rule {
    struct span text;
    struct place place;
    bool in_list_file; /* the place is a file that "@FILE" named */

    /* The rest are for lists of hosts. */
    bool in_dotted_file;    /* it was named as ".@FILE" */
    bool covers_subdomains; /* even if the text has no leading dot */
    struct rule_role role;
};

struct rule_book {
    struct buffer records, sources;
    size_t count;
};

extern const char rule_no_memory[], rule_too_many[];

/* Whether it is the word `keyword`, which has a special meaning only outside list files. */
bool rule_is_keyword(const struct rule *rule, struct span keyword);

/* Copies the rule. Returns NULL or what is wrong, as a phrase that follows the entry. */
const char *rule_book_add(struct rule_book *book, const struct rule *rule, uint32_t *id);
void rule_book_free(struct rule_book *book);

struct rule rule_book_get(const struct rule_book *book, uint32_t id);
/* The text alone, which is quicker. */
struct span rule_book_text(const struct rule_book *book, uint32_t id);
struct rule_role rule_book_role(const struct rule_book *book, uint32_t id);
/* The first id is 0. This gives the one that follows `id`, for `count` rules in all. */
uint32_t rule_book_next(const struct rule_book *book, uint32_t id);

/* Writes the list as a setting's value, with "@FILE" for the entries of a list file, and
 * `add_entry` for each of the others. */
void rule_book_write(const struct rule_book *book, struct buffer *out,
                     void (*add_entry)(struct buffer *out, struct span text));

#endif
