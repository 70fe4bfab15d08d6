/* Everything that Larder answers itself, on either port. */
#ifndef PROXY_ADMIN_ROUTES_H
#define PROXY_ADMIN_ROUTES_H

#include "proxy/admin/admin.h"

/* A desk's `serve`. The context is a struct admin. */
enum step routes_serve(void *context, struct local_request *local);

#endif
