/* The first stages of a request: reading its head, and deciding whether and how it is served. */
#ifndef PROXY_CLIENT_INTAKE_H
#define PROXY_CLIENT_INTAKE_H

#include "proxy/client/exchange.h"

/* STEP_DONE if no request has begun to arrive; reply.closes then says that none will. */
enum step intake_read_head(struct request *request);
enum step intake_authorize(struct request *request);
enum step intake_log_in(struct request *request);

#endif
