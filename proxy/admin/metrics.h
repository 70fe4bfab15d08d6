/* GET /metrics: the figures in Prometheus's text format. */
#ifndef PROXY_ADMIN_METRICS_H
#define PROXY_ADMIN_METRICS_H

#include "proxy/admin/admin.h"
#include "proxy/admin/query.h"

enum step metrics_serve(struct admin *admin, struct local_request *local, struct query *query);

#endif
