/* HTTP dates (RFC 9110, 5.6.7), as seconds since 1970. */
#ifndef HTTP_DATE_H
#define HTTP_DATE_H

#include "core/buffer.h"

/* Reads any of the three formats, in any letter case (RFC 9111, 4.2), and nothing else. `now`, in
 * seconds, settles the century of a two-digit year. */
bool http_date_parse(struct span text, int64_t now, int64_t *seconds);

/* "Sun, 06 Nov 1994 08:49:37 GMT" */
void http_date_write(struct buffer *out, int64_t seconds);

#endif
