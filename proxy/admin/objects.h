/* Looking into the cache, which a worker does: GET /api/objects and GET /api/explain. */
#ifndef PROXY_ADMIN_OBJECTS_H
#define PROXY_ADMIN_OBJECTS_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step objects_list(struct admin *admin, struct local_request *local, struct query *query);
enum step objects_explain(struct admin *admin, struct local_request *local, struct query *query);

#endif
