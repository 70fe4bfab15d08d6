/* Keeping untrusted input as text wherever they are written, and reading a query. */
#ifndef CORE_ESCAPE_H
#define CORE_ESCAPE_H

#include "core/buffer.h"

void escape_html(struct buffer *out, struct span text);

/* Writes as %XX every byte outside printable ASCII, and those in `also`. */
void escape_percent(struct buffer *out, struct span text, struct span also);

/* For inside a JSON string. Bytes outside printable ASCII become %XX, since they need not be UTF-8.
 */
void escape_json(struct buffer *out, struct span text);
/* Writes the value of a parameter in a query. */
void escape_parameter(struct buffer *out, struct span text);

/* Decodes %XX once. A plus stays a plus, and a stray % stays as it is. */
void unescape_percent(struct buffer *out, struct span text);

#endif
