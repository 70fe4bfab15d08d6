/* GET /api/stats. */
#ifndef PROXY_ADMIN_STATS_H
#define PROXY_ADMIN_STATS_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step stats_serve(struct admin *admin, struct local_request *local, struct query *query);

#endif
