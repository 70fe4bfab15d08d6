/* The admin port's answers, which are JSON. */
#ifndef PROXY_ADMIN_JSON_H
#define PROXY_ADMIN_JSON_H

#include <jansson.h>

#include "proxy/admin/local_request.h"

/* Bytes from the network as a string. If they are not UTF-8, those beyond ASCII become %XX. */
json_t *json_from_bytes(struct span bytes);

/* Both return STEP_DONE. The value is taken over, and NULL stands for memory having run out. */
enum step json_answer(struct local_request *local, int status, json_t *value);
enum step json_refuse(struct local_request *local, int status, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
