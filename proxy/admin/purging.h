/* Purging: POST /api/purge, and the PURGE method. */
#ifndef PROXY_ADMIN_PURGING_H
#define PROXY_ADMIN_PURGING_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step purging_by_query(struct admin *admin, struct local_request *local, struct query *query);
enum step purging_by_method(struct admin *admin, struct local_request *local);

#endif
