#include "proxy/frontend/interception.h"

#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/clock.h"
#include "core/timer.h"
#include "core/workers.h"
#include "proxy/tls/accept.h"
#include "proxy/tls/authority.h"

/* A client that says nothing for this long is waiting for a server that speaks first. */
#define SILENCE_PATIENCE (3 * SECOND)

/* It is its own job, so that a worker may go on signing after the request has ended. */
struct interception {
    struct job job;
    struct interception_params params;
    struct http1 *http1;
    struct client *client;
    struct timer timer;
    struct tls_accept handshake;
    bool has_spoken, has_asked_for_leaf;
    char host[];
};

static enum interception_outcome give_up(struct failure *failure, enum cause cause,
                                         const char *problem) {
    failure_describe(failure, cause, "%s", problem);
    return INTERCEPTION_FAILED;
}

static enum interception_outcome fail_for_memory(struct failure *failure) {
    failure_out_of_memory(failure);
    return INTERCEPTION_FAILED;
}

static enum interception_outcome decline(struct interception *interception,
                                         struct failure *failure) {
    struct http1 *http1 = interception->http1;
    tls_accept_withdraw(&interception->handshake, &http1->input);
    /* Browsers open connections in case they need them, and close the spare ones unused. */
    if (!buffer_length(&http1->input) && http1->sock.peer_has_shut)
        return INTERCEPTION_DONE;
    return http1->input.failed ? fail_for_memory(failure) : INTERCEPTION_DECLINED;
}

static void sign(struct job *job) {
    struct interception *interception = OWNER_OF(job, struct interception, job);
    interception->handshake.leaf = tls_authority_provide_leaf(interception->params.authority,
                                                              interception->host, clock_wall());
}

/* False if the workers are too busy. */
static bool ask_for_leaf(struct interception *interception) {
    const struct sock *sock = &interception->http1->sock;
    interception->has_asked_for_leaf = true;
    interception->handshake.leaf =
        tls_authority_find_leaf(interception->params.authority, interception->host, clock_wall());
    return interception->handshake.leaf ||
           job_start(&interception->job, interception->params.workers, sock->reactor, sock->task);
}

static struct intercepted_connect *intercepted_connect_new(const struct url *origin,
                                                           struct span credentials) {
    struct intercepted_connect *connect =
        malloc(sizeof *connect + origin->text.length + credentials.length);
    if (!connect)
        return NULL;
    char *room = (char *)(connect + 1);
    connect->origin = url_over(origin, span_place(origin->text, &room));
    connect->credentials = span_place(credentials, &room);
    return connect;
}

static enum interception_outcome complete(struct interception *interception,
                                          struct failure *failure) {
    struct buffer text = {0}, storage = {0};
    struct url origin;
    buffer_printf(&text, "https://%.*s", SPAN_ARGS(interception->params.target->authority));
    if (!text.failed && !url_parse(buffer_span(&text), &storage, &origin))
        interception->client->intercepted =
            intercepted_connect_new(&origin, interception->params.credentials);
    buffer_free(&text);
    buffer_free(&storage);
    return interception->client->intercepted ? INTERCEPTION_DONE : fail_for_memory(failure);
}

enum interception_outcome interception_advance(struct interception *interception,
                                               struct failure *failure) {
    if (interception->job.is_running)
        return INTERCEPTION_WAITS;
    if (interception->has_asked_for_leaf && !interception->handshake.leaf)
        return give_up(failure, CAUSE_OVERLOADED, "a certificate could not be signed");
    enum tls_accept_state state = tls_accept_advance(&interception->handshake);
    if (state != TLS_ACCEPT_SILENT && !interception->has_spoken) {
        interception->has_spoken = true;
        timer_start(&interception->timer, interception->params.timeout);
    }
    switch (state) {
    case TLS_ACCEPT_SILENT:
        return interception->timer.expired ? decline(interception, failure) : INTERCEPTION_WAITS;
    case TLS_ACCEPT_WAITS:
        if (!interception->timer.expired)
            return INTERCEPTION_WAITS;
        failure_set(failure, CAUSE_REQUEST_TIMEOUT);
        return INTERCEPTION_FAILED;
    case TLS_ACCEPT_FOREIGN:
        return decline(interception, failure);
    case TLS_ACCEPT_NEEDS_LEAF:
        return ask_for_leaf(interception)
                   ? interception_advance(interception, failure)
                   : give_up(failure, CAUSE_OVERLOADED,
                             "too many certificates are waiting to be signed");
    case TLS_ACCEPT_MISNAMED:
        return give_up(failure, CAUSE_MISDIRECTED, "its TLS server name is another");
    case TLS_ACCEPT_FAILED:
        tls_accept_explain(&interception->handshake, failure);
        return INTERCEPTION_FAILED;
    case TLS_ACCEPT_DONE:
        break;
    }
    return complete(interception, failure);
}

static void destroy(struct job *job) {
    struct interception *interception = OWNER_OF(job, struct interception, job);
    X509_free(interception->handshake.leaf);
    config_ref_release(interception->params.config);
    free(interception);
}

struct interception *interception_new(struct http1 *http1, struct client *client,
                                      const struct interception_params *params) {
    struct span host = params->target->host;
    struct interception *interception = calloc(1, sizeof *interception + host.length + 1);
    if (!interception)
        return NULL;
    *interception = (struct interception){
        .job = {.work = sign, .destroy = destroy},
        .params = *params,
        .http1 = http1,
        .client = client,
        .handshake = {.sock = &http1->sock,
                      .authority = params->authority,
                      .host = interception->host},
    };
    memcpy(interception->host, host.data, host.length);
    interception->host[host.length] = '\0';
    config_ref_hold(params->config);
    timer_init(&interception->timer, http1->sock.reactor, http1->sock.task);
    timer_start(&interception->timer, MIN(SILENCE_PATIENCE, params->timeout));
    if (tls_accept_begin(&interception->handshake, &http1->input))
        return interception;
    interception_free(interception);
    return NULL;
}

void interception_free(struct interception *interception) {
    if (!interception)
        return;
    timer_stop(&interception->timer);
    job_drop(&interception->job);
}
