/* Says which field of a refused head is at fault. It quotes names and never values, nor a line that
 * may be the rest of one, since any of those could be a credential. */
#ifndef HTTP_FAULT_H
#define HTTP_FAULT_H

#include "core/span.h"

#define HTTP_FAULT_SIZE 88

/* Writes a phrase about the first of these lines that is not a well-formed field ending in CRLF.
 * False if there is none before the blank line. */
__attribute__((cold)) bool http_fault_in_fields(struct span text, char phrase[HTTP_FAULT_SIZE]);

#endif
