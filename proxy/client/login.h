/* A request's login to the proxy, where one is needed. Inside interception it is the CONNECT's. */
#ifndef PROXY_CLIENT_LOGIN_H
#define PROXY_CLIENT_LOGIN_H

#include "proxy/client/exchange.h"

/* STEP_WAIT while a worker checks the password; call it again when the task has run. With
 * STEP_DONE, the request has either a failure or a user. */
enum step login_advance(struct request *request);
/* A login holds no configuration, and may outlive its request on the same reactor. Accepts NULL. */
void login_free(struct login *login);
/* Empty unless the login has been accepted. Accepts NULL. */
struct span login_user(const struct login *login);

#endif
