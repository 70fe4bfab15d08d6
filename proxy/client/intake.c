#include "proxy/client/intake.h"

#include "http/write.h"
#include "proxy/client/interception.h"
#include "proxy/client/login.h"
#include "proxy/client/rule_override.h"
#include "proxy/client/tally.h"
#include "proxy/upstream/forward.h"
#include "proxy/upstream/upgrade.h"

static void count_request(struct request *request) {
    request->is_counted = !request->connection->is_on_admin_port;
}

static enum step refuse(struct request *request, enum cause cause, const char *problem) {
    failure_describe(&request->failure, cause, "%s", problem);
    return request_enter(request, REQUEST_FAIL);
}

static enum step await_rest_of_head(struct request *request) {
    if (request->timer.expired) {
        count_request(request);
        return request_fail(request, CAUSE_REQUEST_TIMEOUT);
    }
    if (!timer_is_running(&request->timer)) {
        connection_set_busy(request->connection);
        timer_start(&request->timer, request->options->head_timeout);
    }
    return STEP_WAIT;
}

enum step intake_read_head(struct request *request) {
    static const enum cause causes[] = {
        [HTTP_MALFORMED] = CAUSE_BAD_REQUEST,        [HTTP_HEAD_TOO_LARGE] = CAUSE_HEAD_TOO_LARGE,
        [HTTP_TARGET_TOO_LONG] = CAUSE_URL_TOO_LONG, [HTTP_UNSUPPORTED_VERSION] = CAUSE_BAD_VERSION,
        [HTTP_NO_MEMORY] = CAUSE_OVERLOADED,
    };
    enum http_verdict verdict;
    enum io outcome = wire_read_head(request->wire, &request->parse, NULL, &verdict);
    /* Some clients send a blank line after a body, which is not the start of a request. */
    bool has_begun = buffer_length(&request->wire->input) > MIN(request->parse.start, 4) ||
                     timer_is_running(&request->timer) || request->timer.expired;
    if (outcome == IO_WAIT && has_begun)
        return await_rest_of_head(request);
    if (outcome != IO_DONE) {
        request->reply.closes = outcome != IO_WAIT;
        return STEP_DONE;
    }
    connection_set_busy(request->connection);
    count_request(request);
    if (verdict != HTTP_PARSED)
        return refuse(request, causes[verdict], request->parse.problem);
    request->head = request->parse.head;
    request->is_read_whole = request->head->framing == HTTP_NO_BODY;
    return request_enter(request, REQUEST_AUTHORIZE);
}

static bool names_no_origin(const struct http_head *head) {
    return head->method != HTTP_CONNECT &&
           (head->target.data[0] == '/' || span_equal(head->target, SPAN("*")));
}

/* The target overrides Host, but an invalid one is refused all the same (RFC 9112, 3.2). */
static bool has_valid_host(const struct request *request) {
    struct span host = http_value(request->head, HTTP_HOST);
    while (request->url.had_userinfo && span_has(host, '@')) /* Python repeats them here */
        span_cut(&host, '@');
    if (!host.length || span_equal(host, request->url.authority))
        return true;
    struct url_room room;
    struct url unused;
    return !url_parse_host(host, 80, &room, &unused);
}

static bool read_target(struct request *request) {
    const struct http_head *head = request->head;
    const char *problem = NULL;
    if (request->connection->enclosure) {
        interception_read_target(request);
        return !request->failure.cause;
    }
    if (head->method == HTTP_CONNECT)
        problem = url_parse_authority(head->target, 0, &request->url_text, &request->url);
    else if (!names_no_origin(head))
        problem =
            url_parse_next(head->target, &request->last_url, &request->url_text, &request->url);
    if (request->url_text.failed)
        failure_out_of_memory(&request->failure);
    else if (problem)
        failure_describe(&request->failure, CAUSE_BAD_REQUEST, "its URL is wrong, as %s", problem);
    else if (!has_valid_host(request))
        failure_describe(&request->failure, CAUSE_BAD_REQUEST, "its Host is not a host and a port");
    return !request->failure.cause;
}

static enum step begin_errand(struct request *request) {
    bool has_url = request->url.path.length > 0;
    tally_kind(request, KIND_LOCAL);
    request->local =
        (struct local_request){.request = request->head,
                               .url = has_url ? &request->url : NULL,
                               .is_on_admin_port = request->connection->is_on_admin_port,
                               .socket = request->wire->sock.fd,
                               .options = request->options,
                               .wake = &request->connection->task};
    return request_enter(request, REQUEST_ERRAND);
}

/* Max-Forwards has run out, so Larder is the final recipient (RFC 9110, 7.6.2 and 9.3.8). */
static enum step answer_as_last_hop(struct request *request) {
    const struct http_head *head = request->head;
    struct local_request *local = &request->local;
    local->status = 200;
    if (head->method == HTTP_TRACE) {
        local->content_type = "message/http";
        buffer_printf(&local->body, "TRACE %.*s HTTP/1.%d\r\n",
                      SPAN_ARGS(request->url.had_userinfo ? request->url.text : head->target),
                      !head->is_1_0);
        http_write_fields(&local->body, head,
                          ~(HTTP_BIT(HTTP_AUTHORIZATION) | HTTP_BIT(HTTP_COOKIE) |
                            (request->url.had_userinfo ? HTTP_BIT(HTTP_HOST) : 0)));
        buffer_add(&local->body, SPAN("\r\n"));
    }
    return request_enter(request, REQUEST_ERRAND);
}

static bool admits_origin(struct lookup *lookup, const struct address *origin) {
    const struct request *request = OWNER_OF(lookup, struct request, lookup);
    return !origin->family || access_check_address(request->options->upstream.rules,
                                                   &request->connection->client, origin, NULL);
}

static bool admits_target(struct lookup *lookup, const struct url *target) {
    const struct request *request = OWNER_OF(lookup, struct request, lookup);
    return redirect_check_target(request->options->upstream.rules, target, NULL);
}

static void apply_rule(struct request *request) {
    struct cache_override override;
    rule_override_find(request->options->cache_rules, &request->url, &override);
    cache_request_apply_rule(&request->lookup.cache_request, &override);
    request->lookup.admits_target = admits_target;
}

static enum step begin_lookup(struct request *request) {
    struct lookup *lookup = &request->lookup;
    const struct origin_connection *pinned = request->connection->pinned;
    cache_request_init(&lookup->cache_request, request->head, &request->url,
                       &request->options->policy);
    if (request->options->cache_rules->count)
        apply_rule(request);
    if (pinned && (!pinned->origin.length || span_equal(pinned->origin, url_origin(&request->url))))
        lookup->cache_request.bypass = REASON_CONNECTION_AUTH;
    struct route route = request_route(request);
    if (!lookup->cache_request.bypass && upgrade_is_offered(&route))
        lookup->cache_request.bypass = REASON_UPGRADE;
    lookup->collapse_timeout = request->options->collapse_timeout;
    lookup->admits = admits_origin;
    lookup_begin(lookup, request->desk->upstream->cache, &request->connection->task);
    return request_enter(request, REQUEST_LOOKUP);
}

/* The rules on destinations come after the login, so that a stranger learns nothing of them. */
static enum step dispatch(struct request *request) {
    const struct http_head *head = request->head;
    const struct upstream_options *options = &request->options->upstream;
    bool is_by_connect = head->method == HTTP_CONNECT || request->connection->enclosure;
    if (!access_check_url(options->rules, &request->url, is_by_connect, &request->failure))
        return request_enter(request, REQUEST_FAIL);
    if (head->method == HTTP_CONNECT) {
        bool is_intercepted = tls_setup_intercepts(options->tls, request->url.host);
        if (is_intercepted)
            return request_enter(request, REQUEST_INTERCEPT);
    }
    tally_kind(request, KIND_PROXIED);
    if (head->method == HTTP_CONNECT)
        return request_enter(request, REQUEST_TUNNEL);
    uint64_t hops;
    return forward_hops_left(head, &hops) && !hops ? answer_as_last_hop(request)
                                                   : begin_lookup(request);
}

/* A name that a client could only have meant for this machine. */
static bool names_this_machine(struct span host_field) {
    struct url_room room;
    struct url named;
    return !host_field.length || (!url_parse_host(host_field, 80, &room, &named) &&
                                  (named.address.family || !span_has(named.host, '.') ||
                                   span_starts_with(named.host, SPAN("wpad."))));
}

/* A firewall may also lead another of this machine's own ports here, as port 80 for WPAD. */
static bool was_meant_for_another_server(const struct request *request) {
    int fd = request->wire->sock.fd;
    struct address local = address_of_socket(fd), original = address_before_redirection(fd, &local);
    if (!original.family)
        return false;
    return !address_same_host(&original, &local) ||
           (original.port != local.port &&
            !names_this_machine(http_value(request->head, HTTP_HOST)));
}

enum step intake_authorize(struct request *request) {
    const struct http_head *head = request->head;
    const struct access_rules *rules = request->options->upstream.rules;
    const struct address *client = &request->connection->client;
    struct failure *failure = &request->failure;
    if (!read_target(request))
        return request_enter(request, REQUEST_FAIL);
    if (request->connection->is_on_admin_port)
        return begin_errand(request);
    if (request->connection->is_anonymous && request->url.text.length)
        return refuse(request, CAUSE_CLIENT_DENIED, "the PROXY header names no client");
    if (!access_check_client(rules, client, failure))
        return request_enter(request, REQUEST_FAIL);
    if (http_came_through(head, request->options->upstream.name))
        return request_fail(request, CAUSE_LOOP);
    if (head->method == HTTP_PURGE && !access_check_purge(rules, client, failure))
        return request_enter(request, REQUEST_FAIL);
    if (!request->url.text.length && was_meant_for_another_server(request))
        return request_fail(request, CAUSE_REDIRECTED);
    if (head->method == HTTP_PURGE || !request->url.text.length)
        return begin_errand(request);
    return request->options->basic_auth ? request_enter(request, REQUEST_LOG_IN)
                                        : dispatch(request);
}

enum step intake_log_in(struct request *request) {
    if (login_advance(request) == STEP_WAIT)
        return STEP_WAIT;
    return request->failure.cause ? request_enter(request, REQUEST_FAIL) : dispatch(request);
}
