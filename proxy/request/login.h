/* A request's login to the proxy, where one is needed. Inside interception it is the CONNECT's. */
#ifndef PROXY_REQUEST_LOGIN_H
#define PROXY_REQUEST_LOGIN_H

#include "core/step.h"
#include "proxy/request/context.h"
#include "proxy/stream/downstream.h"

struct login;

/* For a *login that is NULL at first. STEP_WAIT while a worker checks the password; call it again
 * when the downstream's task has run. With STEP_DONE there is either a failure or a user. */
enum step login_advance(struct login **login, const struct request_context *context,
                        const struct downstream *downstream, const struct http_head *head,
                        struct failure *failure);
/* Accepts NULL. */
void login_free(struct login *login);

/* Empty unless the login has been accepted. Accepts NULL. */
struct span login_user(const struct login *login);

#endif
