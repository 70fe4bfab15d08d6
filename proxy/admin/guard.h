/* Who may use the admin port. A browser on the operator's machine can reach it from any page, so
 * being on loopback is not enough. */
#ifndef PROXY_ADMIN_GUARD_H
#define PROXY_ADMIN_GUARD_H

#include "proxy/admin/local_request.h"

/* Whether the request has the token, or where none is set, a Host that is this port's own. */
bool guard_admits(const struct local_request *local);

/* Both answer the local request if they return false. */

/* Refuses what another site's page has sent. */
bool guard_site(struct local_request *local);
/* Refuses what guard_admits does not admit, unless a token is set and the route `is_public`. */
bool guard_caller(struct local_request *local, bool is_public);

#endif
