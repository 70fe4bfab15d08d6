#include "proxy/request/login.h"

#include <stdlib.h>

#include "proxy/access/basic_auth.h"

struct login {
    struct login_attempt attempt;
};

static void destroy(struct job *job) {
    struct login *login = OWNER_OF(job, struct login, attempt.job);
    explicit_bzero(&login->attempt.credentials, sizeof login->attempt.credentials);
    free(login);
}

static struct login *begin(const struct request_context *context,
                           const struct downstream *downstream, struct span value) {
    struct login *login = malloc(sizeof *login);
    if (!login)
        return NULL;
    struct login_attempt *attempt = &login->attempt;
    *attempt = (struct login_attempt){.job.destroy = destroy,
                                      .client = downstream->client->address,
                                      .is_guess = !downstream->client->intercepted,
                                      .verdict = LOGIN_REFUSED};
    if (credentials_parse(value, &attempt->credentials))
        basic_auth_check(context->options->basic_auth, attempt, context->workers, context->reactor,
                         downstream->task, reactor_now(context->reactor));
    return login;
}

/* Inside TLS a 407 would seem to be the origin's. After a denial the client sends a new CONNECT. */
static enum step refuse(const struct client *client, const char *problem, struct failure *failure) {
    if (client->intercepted)
        failure_set(failure, CAUSE_LOGIN_REVOKED);
    else
        failure_describe(failure, CAUSE_LOGIN_NEEDED, "%s", problem);
    return STEP_DONE;
}

enum step login_advance(struct login **login, const struct request_context *context,
                        const struct downstream *downstream, const struct http_head *head,
                        struct failure *failure) {
    const struct client *client = downstream->client;
    struct span value = client->intercepted ? client->intercepted->credentials
                                            : http_value(head, HTTP_PROXY_AUTHORIZATION);
    if (!value.length)
        return refuse(client, "the request has none", failure);
    if (!*login)
        *login = begin(context, downstream, value);
    if (*login && (*login)->attempt.job.is_running)
        return STEP_WAIT;
    switch (*login ? (*login)->attempt.verdict : LOGIN_UNCHECKED) {
    case LOGIN_REFUSED:
        return refuse(client, "the name or the password is wrong", failure);
    case LOGIN_THROTTLED:
        failure_set(failure, CAUSE_LOGIN_THROTTLED);
        break;
    case LOGIN_UNCHECKED:
        failure_describe(failure, CAUSE_OVERLOADED, "the password cannot be checked now");
        break;
    case LOGIN_ACCEPTED:
        break;
    }
    return STEP_DONE;
}

void login_free(struct login *login) {
    if (login)
        basic_auth_drop(&login->attempt);
}

/* A name that was refused may be a password typed in the wrong box. */
struct span login_user(const struct login *login) {
    bool is_accepted =
        login && !login->attempt.job.is_running && login->attempt.verdict == LOGIN_ACCEPTED;
    return is_accepted ? credentials_name(&login->attempt.credentials) : SPAN("");
}
