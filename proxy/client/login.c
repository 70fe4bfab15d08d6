#include "proxy/client/login.h"

#include <stdlib.h>

#include "core/chore.h"
#include "core/clock.h"
#include "proxy/access/doorman.h"

struct login {
    struct chore chore;
    struct lease *lease; /* on the doorman */
    struct doorman *doorman;
    struct address client;
    const struct address *guesser; /* the client, or NULL inside interception */
    enum doorman_verdict verdict;
    struct credentials credentials;
};

static void examine(struct chore *chore) {
    struct login *login = OWNER_OF(chore, struct login, chore);
    login->verdict =
        doorman_examine(login->doorman, &login->credentials, login->guesser, clock_steady());
}

static void destroy(struct chore *chore) {
    struct login *login = OWNER_OF(chore, struct login, chore);
    lease_release(login->lease);
    explicit_bzero(&login->credentials, sizeof login->credentials);
    free(login);
}

static void begin(struct request *request, struct login *login, struct span value) {
    const struct desk *desk = request->desk;
    *login = (struct login){.chore = {.work = examine, .destroy = destroy},
                            .lease = lease_hold(request->lease),
                            .doorman = request->options->doorman,
                            .client = request->connection->client,
                            .guesser = request->connection->enclosure ? NULL : &login->client,
                            .verdict = DOORMAN_REFUSES};
    if (credentials_parse(value, &login->credentials))
        login->verdict = doorman_recall(login->doorman, &login->credentials, login->guesser,
                                        reactor_now(desk->reactor));
    if (login->verdict == DOORMAN_UNSURE)
        chore_start(&login->chore, desk->workers, desk->reactor, &request->connection->task);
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
        begin(request, request->login, value);
    if (request->login && request->login->chore.is_running)
        return STEP_WAIT;
    switch (request->login ? request->login->verdict : DOORMAN_UNSURE) {
    case DOORMAN_REFUSES:
        return refuse(request, "the name or the password is wrong");
    case DOORMAN_THROTTLES:
        failure_set(&request->failure, CAUSE_LOGIN_THROTTLED);
        break;
    case DOORMAN_UNSURE:
        failure_describe(&request->failure, CAUSE_OVERLOADED, "the password cannot be checked now");
        break;
    case DOORMAN_ADMITS:
        break;
    }
    return STEP_DONE;
}

void login_free(struct login *login) {
    if (login)
        chore_drop(&login->chore);
}

/* A name that was refused may be a password typed in the wrong box. */
struct span login_user(const struct login *login) {
    bool is_accepted = login && !login->chore.is_running && login->verdict == DOORMAN_ADMITS;
    return is_accepted ? credentials_name(&login->credentials) : SPAN("");
}
