/* POST /api/reload. */
#ifndef PROXY_ADMIN_RELOADING_H
#define PROXY_ADMIN_RELOADING_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step reloading_serve(struct admin *admin, struct local_request *local, struct query *query);

#endif
