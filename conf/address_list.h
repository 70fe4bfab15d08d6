/* A set of IP addresses, given as single addresses, CIDR blocks and ranges. Immutable once loaded,
 * so any thread may ask it. */
#ifndef CONF_ADDRESS_LIST_H
#define CONF_ADDRESS_LIST_H

#include "conf/list_entries.h"
#include "core/address.h"

struct address_list;

/* NULL is the empty list. The port plays no part. On a match, *rule is an entry that covers the
 * address, unless `rule` is NULL. */
bool address_list_find(const struct address_list *list, const struct address *address,
                       struct rule *rule);

static inline bool address_list_has(const struct address_list *list,
                                    const struct address *address) {
    return address_list_find(list, address, NULL);
}

/* To load one, start from NULL, add each entry, then finish. Adding returns NULL or what is wrong,
 * as a phrase that follows the entry. The other three accept NULL. */
const char *address_list_add(struct address_list **list, const struct rule *rule);
void address_list_finish(struct address_list *list);
void address_list_write(const struct address_list *list, struct buffer *out);
void address_list_free(struct address_list *list);

/* What address_list_add would find wrong with an entry of a list file, or NULL. */
const char *address_list_check(struct span entry);

#endif
