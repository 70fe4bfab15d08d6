#include "proxy/client/login.h"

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

static void begin(struct request *request, struct login_attempt *attempt, struct span value) {
    const struct desk *desk = request->desk;
    *attempt = (struct login_attempt){.job.destroy = destroy,
                                      .client = request->connection->client,
                                      .is_guess = !request->connection->enclosure,
                                      .verdict = LOGIN_REFUSED};
    if (credentials_parse(value, &attempt->credentials))
        basic_auth_check(request->options->basic_auth, attempt, desk->workers, desk->reactor,
                         &request->connection->task, reactor_now(desk->reactor));
}

/* Inside TLS a 407 would seem to be the origin's. A closed connection brings a new CONNECT. */
static enum step refuse(struct request *request, const char *problem) {
    if (request->connection->enclosure)
        failure_describe(&request->failure, CAUSE_CLIENT_DENIED,
                         "the login of this connection is no longer good");
    else
        failure_describe(&request->failure, CAUSE_LOGIN_NEEDED, "%s", problem);
    return STEP_DONE;
}

enum step login_advance(struct request *request) {
    const struct enclosure *enclosure = request->connection->enclosure;
    struct span value =
        enclosure ? enclosure->credentials : http_value(request->head, HTTP_PROXY_AUTHORIZATION);
    if (!value.length)
        return refuse(request, "the request has none");
    if (!request->login && (request->login = malloc(sizeof *request->login)))
        begin(request, &request->login->attempt, value);
    if (request->login && request->login->attempt.job.is_running)
        return STEP_WAIT;
    switch (request->login ? request->login->attempt.verdict : LOGIN_UNCHECKED) {
    case LOGIN_REFUSED:
        return refuse(request, "the name or the password is wrong");
    case LOGIN_THROTTLED:
        failure_set(&request->failure, CAUSE_LOGIN_THROTTLED);
        break;
    case LOGIN_UNCHECKED:
        failure_describe(&request->failure, CAUSE_OVERLOADED, "the password cannot be checked now");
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
