/* GET /api/events: every request on the proxy port as it ends, as server-sent events. */
#ifndef PROXY_ADMIN_EVENTS_H
#define PROXY_ADMIN_EVENTS_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step events_serve(struct admin *admin, struct local_request *local, struct query *query);

#endif
