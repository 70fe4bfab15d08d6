#include "proxy/client/interception.h"

#include <stdlib.h>

#include "core/clock.h"
#include "core/workers.h"
#include "proxy/client/reply.h"
#include "proxy/tls/accept.h"
#include "proxy/tls/authority.h"

/* A client that says nothing for this long is waiting for a server that speaks first. */
#define SILENCE_PATIENCE (3 * SECOND)

enum interception_stage { INTERCEPTION_ACCEPT, INTERCEPTION_HELLO, INTERCEPTION_SIGN };

/* It is its own job, so that a worker may go on signing after the request has ended. */
struct interception {
    enum interception_stage stage;
    struct job job;
    struct config_ref *config; /* on the authority */
    struct tls_authority *authority;
    struct tls_accept handshake;
    bool has_spoken;
    char host[];
};

static enum step enter(struct interception *interception, enum interception_stage stage) {
    interception->stage = stage;
    return STEP_CONTINUE;
}

static enum step give_up(struct request *request, enum cause cause, const char *problem) {
    failure_describe(&request->failure, cause, "%s", problem);
    return request_enter(request, REQUEST_FAIL);
}

/* No origin is dialled, so that hits need none. */
static enum step accept_connect(struct request *request, struct interception *interception) {
    if (!request->reply.status)
        reply_tunnel_open(request);
    enum io outcome = wire_flush(request->wire);
    if (outcome != IO_DONE)
        return outcome == IO_WAIT ? request_await_client(request, false)
                                  : request_fail(request, CAUSE_CLIENT_GONE);
    if (!tls_accept_begin(&interception->handshake, &request->wire->input))
        return request_fail_for_memory(request);
    timer_start(&request->timer, MIN(SILENCE_PATIENCE, request->options->head_timeout));
    return enter(interception, INTERCEPTION_HELLO);
}

static enum step become_tunnel(struct request *request, struct interception *interception) {
    struct wire *wire = request->wire;
    tls_accept_withdraw(&interception->handshake, &wire->input);
    /* Browsers open connections in case they need them, and close the spare ones unused. */
    if (!buffer_length(&wire->input) && wire->sock.peer_has_shut)
        return STEP_DONE;
    return wire->input.failed ? request_fail_for_memory(request)
                              : request_enter(request, REQUEST_TUNNEL);
}

static void sign(struct job *job) {
    struct interception *interception = OWNER_OF(job, struct interception, job);
    interception->handshake.leaf =
        tls_authority_provide_leaf(interception->authority, interception->host, clock_wall());
}

static enum step get_leaf(struct request *request, struct interception *interception) {
    interception->handshake.leaf =
        tls_authority_find_leaf(interception->authority, interception->host, clock_wall());
    if (interception->handshake.leaf)
        return STEP_CONTINUE;
    const struct desk *desk = request->desk;
    if (job_start(&interception->job, desk->workers, desk->reactor, &request->connection->task))
        return enter(interception, INTERCEPTION_SIGN);
    return give_up(request, CAUSE_OVERLOADED, "too many certificates are waiting to be signed");
}

static enum step await_leaf(struct request *request, struct interception *interception) {
    if (interception->job.is_running)
        return STEP_WAIT;
    return interception->handshake.leaf
               ? enter(interception, INTERCEPTION_HELLO)
               : give_up(request, CAUSE_OVERLOADED, "a certificate could not be signed");
}

static struct enclosure *enclosure_new(const struct url *origin, struct span credentials) {
    struct enclosure *enclosure =
        malloc(sizeof *enclosure + origin->text.length + credentials.length);
    if (!enclosure)
        return NULL;
    char *room = (char *)(enclosure + 1);
    enclosure->origin = url_over(origin, span_place(origin->text, &room));
    enclosure->credentials = span_place(credentials, &room);
    return enclosure;
}

static enum step enclose(struct request *request) {
    struct buffer text = {0}, storage = {0};
    struct url origin;
    buffer_printf(&text, "https://%.*s", SPAN_ARGS(request->url.authority));
    if (!text.failed && !url_parse(buffer_span(&text), &storage, &origin))
        request->connection->enclosure =
            enclosure_new(&origin, http_value(request->head, HTTP_PROXY_AUTHORIZATION));
    buffer_free(&text);
    buffer_free(&storage);
    if (!request->connection->enclosure)
        return request_fail_for_memory(request);
    request->reply.closes = false;
    return request_enter(request, REQUEST_FLUSH);
}

static enum step shake_hands(struct request *request, struct interception *interception) {
    enum tls_accept_news news = tls_accept_advance(&interception->handshake);
    if (news != TLS_ACCEPT_SILENT && !interception->has_spoken) {
        interception->has_spoken = true;
        timer_start(&request->timer, request->options->head_timeout);
    }
    switch (news) {
    case TLS_ACCEPT_SILENT:
        return request->timer.expired ? become_tunnel(request, interception) : STEP_WAIT;
    case TLS_ACCEPT_WAITS:
        return request->timer.expired ? request_fail(request, CAUSE_REQUEST_TIMEOUT) : STEP_WAIT;
    case TLS_ACCEPT_FOREIGN:
        return become_tunnel(request, interception);
    case TLS_ACCEPT_NEEDS_LEAF:
        return get_leaf(request, interception);
    case TLS_ACCEPT_MISNAMED:
        return give_up(request, CAUSE_MISDIRECTED, "its TLS server name is another");
    case TLS_ACCEPT_FAILED:
        tls_accept_explain(&interception->handshake, &request->failure);
        return request_enter(request, REQUEST_FAIL);
    case TLS_ACCEPT_DONE:
        break;
    }
    return enclose(request);
}

static void destroy(struct job *job) {
    struct interception *interception = OWNER_OF(job, struct interception, job);
    X509_free(interception->handshake.leaf);
    config_ref_release(interception->config);
    free(interception);
}

static struct interception *interception_new(struct request *request) {
    struct span host = request->url.host;
    struct interception *interception = calloc(1, sizeof *interception + host.length + 1);
    if (!interception)
        return NULL;
    memcpy(interception->host, host.data, host.length);
    interception->job = (struct job){.work = sign, .destroy = destroy};
    interception->config = config_ref_hold(request->config);
    interception->authority = request->options->upstream.tls->authority;
    interception->handshake = (struct tls_accept){.sock = &request->wire->sock,
                                                  .authority = interception->authority,
                                                  .host = interception->host};
    return interception;
}

enum step interception_run(struct request *request) {
    static enum step (*const stages[])(struct request *, struct interception *) = {
        [INTERCEPTION_ACCEPT] = accept_connect,
        [INTERCEPTION_HELLO] = shake_hands,
        [INTERCEPTION_SIGN] = await_leaf,
    };
    if (!request->interception && !(request->interception = interception_new(request)))
        return request_fail_for_memory(request);
    return stages[request->interception->stage](request, request->interception);
}

void interception_free(struct interception *interception) {
    if (interception)
        job_drop(&interception->job);
}

static bool is_same_server(const struct url *a, const struct url *b) {
    return span_equal(a->host, b->host) && a->port == b->port;
}

/* Some clients leave the port out of Host, whatever it is. */
static bool host_agrees(const struct http_head *head, const struct url *origin) {
    struct span host = http_value(head, HTTP_HOST);
    if (!host.length || span_equal(host, origin->authority))
        return true;
    struct url_room room;
    struct url named;
    return !url_parse_host(host, origin->port, &room, &named) && is_same_server(&named, origin);
}

static void place_path(struct request *request, const struct url *origin, struct span path) {
    buffer_add(&request->url_text, url_origin(origin));
    buffer_add(&request->url_text, path);
    if (request->url_text.failed) {
        failure_out_of_memory(&request->failure);
        return;
    }
    request->url = url_over(origin, buffer_span(&request->url_text));
    request->url.path.length = path.length;
}

static void place_whole_url(struct request *request, const struct url *origin) {
    struct buffer storage = {0};
    struct url named;
    bool agrees = request->head->method != HTTP_CONNECT &&
                  !url_parse(request->head->target, &storage, &named) && named.secure &&
                  is_same_server(&named, origin);
    place_path(request, origin, agrees ? named.path : SPAN("/"));
    request->url.had_userinfo = agrees && named.had_userinfo;
    if (storage.failed)
        failure_out_of_memory(&request->failure);
    else if (!agrees)
        failure_describe(&request->failure, CAUSE_MISDIRECTED, "its target is elsewhere");
    buffer_free(&storage);
}

void interception_read_target(struct request *request) {
    const struct http_head *head = request->head;
    const struct url *origin = &request->connection->enclosure->origin;
    if (head->target.data[0] == '/' && head->method != HTTP_CONNECT)
        place_path(request, origin, head->target);
    else if (head->method == HTTP_OPTIONS && span_equal(head->target, SPAN("*")))
        place_path(request, origin, SPAN("/"));
    else
        place_whole_url(request, origin);
    if (!host_agrees(head, origin))
        failure_describe(&request->failure, CAUSE_MISDIRECTED, "its Host is another");
}
