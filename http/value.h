/* The common syntax of field values (RFC 9110, 5.6 and 8.8.3). */
#ifndef HTTP_VALUE_H
#define HTTP_VALUE_H

#include "core/span.h"

bool http_is_token_char(char c);
bool http_is_token(struct span text);

/* Takes the next non-empty, trimmed member off a comma-separated list. Commas inside a quoted
 * string do not separate. False at the end. */
bool http_list_next(struct span *list, struct span *member);

/* Without the double quotes around it, if it has both. */
struct span http_unquote(struct span text);

/* "text/html" from "text/html; charset=utf-8". */
struct span http_without_parameters(struct span value);

bool http_etag_is_weak(struct span etag);
bool http_etag_weak_match(struct span a, struct span b);
bool http_etag_strong_match(struct span a, struct span b);
/* Takes the next entity tag off a list. Unlike in a quoted string, a backslash escapes nothing. */
bool http_etag_next(struct span *list, struct span *etag);

#endif
