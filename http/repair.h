/* Puts the fields of an untidy head into clean form, for the strict parser to judge afterwards.
 * What it cannot mend without a guess at the message's end, it leaves to be refused. */
#ifndef HTTP_REPAIR_H
#define HTTP_REPAIR_H

#include "http/head.h"

/* Rewrites `text`, which ends with the blank line, in `room`, adding at most one byte a line. The
 * head has only its first line read, and may be marked irregular. `has_body` is false for a
 * response that ends with its head whatever its fields say. */
__attribute__((cold)) struct span http_repair_fields(struct span text, char *room,
                                                     struct http_head *head, bool has_body);

#endif
