/* The dashboard's files, which are built in from dashboard/. They hold nothing secret. */
#ifndef PROXY_ADMIN_DASHBOARD_H
#define PROXY_ADMIN_DASHBOARD_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

/* GET / and GET /dashboard/NAME. */
enum step dashboard_serve(struct admin *admin, struct local_request *local, struct query *query);

#endif
