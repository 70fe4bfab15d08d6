#include "proxy/client/reply.h"

#include "cache/admission.h"
#include "core/clock.h"
#include "core/escape.h"
#include "http/value.h"
#include "http/write.h"
#include "proxy/access/throttle.h"

#define INTERIM_BACKLOG_LIMIT (64 * KIB)

static struct span name_of(const struct request *request) {
    return request->options->upstream.name;
}

static bool client_is_1_0(const struct request *request) {
    return request->head && request->head->is_1_0;
}

static void note_content_type(struct request *request, struct span value) {
    struct reply *reply = &request->reply;
    char *room = reply->content_type;
    value = span_first(http_without_parameters(value), sizeof reply->content_type);
    reply->content_type_length = (uint8_t)span_place(value, &room).length;
}

static struct span stored_content_type(struct span head) {
    struct span name = SPAN("Content-Type: ");
    while (head.length) {
        struct span line = span_cut(&head, '\n');
        if (span_equal_nocase(span_first(line, name.length), name))
            return span_skip(span_cut(&line, '\r'), name.length);
    }
    return head;
}

static void write_parameter(struct buffer *out, struct span key, const char *value) {
    buffer_add(out, key);
    buffer_add_text(out, value);
}

static void write_time_to_live(struct buffer *out, const struct request *request) {
    const struct entry *entry = &request->lookup.cached.entry;
    int64_t left = entry->lifetime / SECOND - entry_age(entry, request->lookup.now) / SECOND;
    buffer_add(out, left < 0 ? SPAN("; ttl=-") : SPAN("; ttl="));
    buffer_add_number(out, (uint64_t)(left < 0 ? -left : left));
}

static const char *forward_token(enum reason miss) {
    if (!miss)
        return reason_name(REASON_URI_MISS);
    if (miss == REASON_RECHECK)
        return reason_name(REASON_REQUEST);
    return miss <= REASON_METHOD ? reason_name(miss) : "bypass";
}

/* RFC 9211. */
static void write_cache_status(struct buffer *out, const struct request *request, int status) {
    const struct lookup *lookup = &request->lookup;
    bool is_hit = request->provenance == FROM_CACHE;
    buffer_add(out, SPAN("Cache-Status: "));
    buffer_add(out, name_of(request));
    if (is_hit && !lookup->is_collapsed)
        buffer_add(out, SPAN("; hit"));
    else
        write_parameter(out, SPAN("; fwd="), forward_token(lookup->miss));
    if (request->fetched && request->fetched->status != status) {
        buffer_add(out, SPAN("; fwd-status="));
        buffer_add_number(out, (uint64_t)request->fetched->status);
    }
    if (lookup->is_collapsed)
        buffer_add(out, SPAN("; collapsed"));
    else if (is_hit || request->provenance == FROM_CACHE_AFTER_FAILURE)
        write_time_to_live(out, request);
    else if (request->fetched && !request->refusal)
        buffer_add(out, SPAN("; stored"));
    if (request->refusal)
        write_parameter(out, SPAN("; detail="), reason_name(request->refusal));
    buffer_add(out, SPAN("\r\n"));
}

/* The rest of a request's body is waited for only if the origin has accepted it. */
static bool can_carry_on(const struct request *request, int status) {
    if (!request->head || !request->head->persistent || request->desk->is_draining)
        return false;
    return request->is_read_whole || (request->provenance == FROM_ORIGIN && status < 300);
}

static void finish_head(struct request *request, int status, uint64_t length, bool has_body) {
    struct reply *reply = &request->reply;
    struct buffer *out = &request->wire->output;
    if (length != HTTP_UNKNOWN_LENGTH) {
        http_write_number(out, SPAN("Content-Length"), length);
    } else if (has_body && (client_is_1_0(request) || reply->mirrors_close)) {
        reply->ends_by_closing = reply->closes = true;
    } else if (has_body) {
        buffer_add(out, SPAN("Transfer-Encoding: chunked\r\n"));
        request->wire->is_chunking = true;
    }
    reply->status = status;
    reply->closes |= !can_carry_on(request, status);
    buffer_add(out, reply->closes ? SPAN("Connection: close\r\n\r\n") : SPAN("\r\n"));
}

/* Chunks could not show an end without close_notify, which some clients accept and others do not.
 */
static bool can_mirror_close(const struct request *request) {
    return request->connection->enclosure != NULL;
}

void reply_interim(struct request *request, const struct http_head *interim) {
    struct buffer *out = &request->wire->output;
    if (client_is_1_0(request) || buffer_length(out) > INTERIM_BACKLOG_LIMIT)
        return;
    http_write_status(out, interim->status, interim->reason);
    http_write_fields(out, interim, ~HTTP_BIT(HTTP_CONTENT_LENGTH));
    http_write_via(out, interim->is_1_0, name_of(request));
    buffer_add(out, SPAN("\r\n"));
}

void reply_from_cache(struct request *request) {
    const struct delivery *delivery = &request->delivery;
    const struct cached_response *cached = &request->lookup.cached;
    struct buffer *out = &request->wire->output;
    delivery_write_head(delivery, cached, out);
    /* Age would say that the origin was not asked (RFC 9111, 5.1). */
    if (request->provenance == FROM_ORIGIN || request->provenance == FROM_CACHE_CONFIRMED) {
        http_write_fields(out, request->fetched, ADMISSION_PERSONAL_FIELDS | HTTP_BIT(HTTP_AGE));
    } else {
        int64_t age = MIN(entry_age(&cached->entry, request->lookup.now), HTTP_LONGEST_DELTA);
        http_write_number(out, SPAN("Age"), (uint64_t)(age / SECOND));
    }
    http_write_via(out, cached->entry.flags & ENTRY_ARRIVED_AS_1_0, name_of(request));
    write_cache_status(out, request, delivery->status);
    request->reply.mirrors_close = can_mirror_close(request) &&
                                   delivery->length == HTTP_UNKNOWN_LENGTH &&
                                   (cached->entry.flags & ENTRY_ENDED_BY_CLOSING);
    finish_head(request, delivery->status, delivery->length, delivery->has_body);
    if (access_log_is_read(&request->desk->log))
        note_content_type(request, stored_content_type(cached->entry.head));
}

void reply_from_origin(struct request *request) {
    const struct http_head *response = request->fetched;
    struct buffer *out = &request->wire->output;
    http_write_status(out, response->status, response->reason);
    http_write_fields(out, response, ~HTTP_BIT(HTTP_CONTENT_LENGTH));
    if (!http_has(response, HTTP_DATE))
        http_write_date(out, clock_wall());
    if (response->status == 401 && http_authenticates_connection(response)) /* RFC 4559, 6 */
        buffer_add(out, SPAN("Proxy-Support: Session-Based-Authentication\r\n"));
    http_write_via(out, response->is_1_0, name_of(request));
    write_cache_status(out, request, response->status);
    note_content_type(request, http_value(response, HTTP_CONTENT_TYPE));
    if (response->status == 101) {
        HTTP_EACH_FIELD (field, response) {
            if (field->id == HTTP_UPGRADE)
                http_write_field(out, SPAN("Upgrade"), field->value);
        }
        buffer_add(out, SPAN("Connection: Upgrade\r\n\r\n"));
        request->reply.status = 101;
        request->reply.closes = true;
        return;
    }
    request->reply.mirrors_close =
        can_mirror_close(request) && response->framing == HTTP_UNTIL_CLOSE;
    finish_head(request, response->status,
                response->status == 204 ? HTTP_UNKNOWN_LENGTH : response->content_length,
                response->framing != HTTP_NO_BODY);
}

void reply_tunnel_open(struct request *request) {
    buffer_add(&request->wire->output, SPAN("HTTP/1.1 200 Connection established\r\n\r\n"));
    request->reply.status = 200;
    request->reply.closes = true;
}

static void begin_own_head(struct request *request, int status, const char *content_type) {
    struct buffer *out = &request->wire->output;
    http_write_status(out, status, SPAN(""));
    http_write_date(out, clock_wall());
    buffer_add(out, SPAN("Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"));
    if (!content_type)
        return;
    http_write_field(out, SPAN("Content-Type"), span_of(content_type));
    note_content_type(request, span_of(content_type));
}

static void finish_own_response(struct request *request, int status, const struct buffer *body) {
    struct buffer *out = &request->wire->output;
    finish_head(request, status, buffer_length(body), true);
    if (!request->head || request->head->method != HTTP_HEAD)
        buffer_add(out, buffer_span(body));
    out->failed |= body->failed;
}

void reply_with_errand(struct request *request) {
    const struct local_request *local = &request->local;
    begin_own_head(request, local->status, local->content_type);
    buffer_add(&request->wire->output, buffer_span(&local->fields));
    request->reply.closes |= local->is_stream;
    if (local->is_stream)
        finish_head(request, local->status, HTTP_UNKNOWN_LENGTH,
                    request->head->method != HTTP_HEAD);
    else
        finish_own_response(request, local->status, &local->body);
}

static void write_html_page(struct buffer *page, int status, struct span sentence,
                            struct span name) {
    const char *title = http_usual_reason(status);
    buffer_printf(page,
                  "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width\">"
                  "<meta name=\"color-scheme\" content=\"light dark\"><title>%d %s</title>\n"
                  "<body style=\"font:17px/1.5 system-ui;max-width:36em;margin:15vh auto;"
                  "padding:0 1em;overflow-wrap:anywhere\"><h1>%s</h1>\n<p>",
                  status, title, title);
    escape_html(page, sentence);
    buffer_printf(page, "</p>\n<p><small>Error %d from the proxy ", status);
    escape_html(page, name);
    buffer_add(page, SPAN("</small></p></body></html>\n"));
}

static bool failure_ends_connection(const struct request *request) {
    const struct failure *failure = &request->failure;
    if (failure_kind(failure) == FAULT_OF_CLIENT || failure->cause == CAUSE_CLIENT_DENIED)
        return true;
    /* What follows a refused CONNECT may be bytes for the tunnel, and is no request. A client that
     * has sent none, and is asked to log in, may try again. */
    return request->head && request->head->method == HTTP_CONNECT &&
           (failure->cause != CAUSE_LOGIN_NEEDED || buffer_length(&request->wire->input));
}

void reply_with_failure(struct request *request) {
    const struct failure *failure = &request->failure;
    int status = request->reply.is_unvalidated ? 504 : failure_status(failure);
    bool is_html =
        request->head && span_contains(http_value(request->head, HTTP_ACCEPT), SPAN("text/html"));
    struct buffer *out = &request->wire->output, sentence = {0}, page = {0};
    failure_write(&sentence, failure, request_destination(request));
    if (is_html)
        write_html_page(&page, status, buffer_span(&sentence), name_of(request));
    else
        buffer_printf(&page, "%s\n", buffer_text(&sentence));
    page.failed |= sentence.failed;

    begin_own_head(request, status,
                   is_html ? "text/html; charset=utf-8" : "text/plain; charset=utf-8");
    buffer_printf(out, "Proxy-Status: %.*s; error=%s; details=\"", SPAN_ARGS(name_of(request)),
                  failure_error_type(failure));
    escape_percent(out, buffer_span(&sentence), SPAN("\"\\"));
    buffer_add(out, SPAN("\"\r\n"));
    if (request->lookup.miss && failure->cause != CAUSE_NOT_CACHED)
        write_cache_status(out, request, status);
    if (failure->cause == CAUSE_LOGIN_NEEDED)
        buffer_add(out, SPAN("Proxy-Authenticate: Basic realm=\"Larder\", charset=\"UTF-8\"\r\n"));
    if (failure->cause == CAUSE_LOGIN_THROTTLED)
        http_write_number(out, SPAN("Retry-After"), THROTTLE_FAILURE_COST / SECOND);
    request->reply.closes = failure_ends_connection(request);
    finish_own_response(request, status, &page);
    buffer_free(&sentence);
    buffer_free(&page);
}
