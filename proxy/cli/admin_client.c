#include "proxy/cli/admin_client.h"

#include <errno.h>
#include <netdb.h>
#include <sys/time.h>
#include <unistd.h>

#include "conf/setting_table.h"
#include "core/log.h"
#include "http/escape.h"
#include "http/parse.h"
#include "http/url.h"

#define ANSWER_LIMIT (64 * MIB)
#define READ_SIZE (64 * KIB)
#define CONNECT_SECONDS 10
/* The answer to a purge comes once it is on disk, and a large one takes a while. */
#define ANSWER_SECONDS 300

/* A listener on every address is reached on loopback. */
static const char *configured_address(const struct settings *settings,
                                      char text[ADDRESS_TEXT_SIZE]) {
    for (size_t i = 0; i < settings->admin_listen.count; i++) {
        struct address address = settings->admin_listen.items[i];
        if (!address.port)
            continue;
        if (address_is_unspecified(&address)) {
            address_parse(address.family == ADDRESS_V4 ? SPAN("127.0.0.1") : SPAN("::1"), &address);
            address.port = settings->admin_listen.items[i].port;
        }
        return address_format_with_port(&address, text);
    }
    log_error("admin-listen %s; say where the admin port is with --admin ADDRESS",
              settings->admin_listen.count ? "leaves the port to chance" : "is off");
    return NULL;
}

static bool aim_at(struct admin_client *client, struct span typed) {
    struct span authority = typed;
    if (span_starts_with(authority, SPAN("http://")))
        authority = span_skip(authority, SPAN("http://").length);
    authority.length -= span_ends_with(authority, SPAN("/"));
    uint16_t usual_port = setting_table_find(SPAN("admin-listen"))->port;
    struct url url;
    const char *problem = url_parse_authority(authority, usual_port, &client->authority, &url);
    if (problem) {
        log_error("--admin takes HOST:PORT, but %s", problem);
        return false;
    }
    buffer_add(&client->host, url.host);
    buffer_add_number(&client->port, url.port);
    return true;
}

bool admin_client_init(struct admin_client *client, const struct invocation *invocation) {
    *client = (struct admin_client){.settings = invocation_load_settings(invocation, true)};
    if (!client->settings)
        return false;
    char text[ADDRESS_TEXT_SIZE];
    const char *address = invocation->options[OPTION_ADMIN];
    if (!address)
        address = configured_address(client->settings, text);
    return address && aim_at(client, span_of(address));
}

void admin_client_free(struct admin_client *client) {
    settings_free(client->settings);
    buffer_free(&client->host);
    buffer_free(&client->port);
    buffer_free(&client->authority);
}

void admin_client_add_parameter(struct buffer *target, const char *name, const char *value) {
    if (!value)
        return;
    buffer_printf(target, "%c%s=", span_has(buffer_span(target), '?') ? '&' : '?', name);
    escape_percent(target, span_of(value), SPAN(" \"#%&+<=>?[\\]^`{|}"));
}

static const char *describe(int error) {
    bool timed_out = error == EAGAIN || error == EINPROGRESS;
    return strerrordesc_np(timed_out ? ETIMEDOUT : error);
}

/* -1 with errno set on failure. */
static int connect_to(const struct addrinfo *address) {
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    struct timeval sending = {.tv_sec = CONNECT_SECONDS}, receiving = {.tv_sec = ANSWER_SECONDS};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &sending, sizeof sending);
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &receiving, sizeof receiving);
    if (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0)
        return descriptor;
    int error = errno;
    close(descriptor);
    errno = error;
    return -1;
}

static int dial(struct admin_client *client) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    const char *host = buffer_text(&client->host);
    int error = getaddrinfo(host, buffer_text(&client->port), &hints, &addresses);
    if (error) {
        log_error("cannot look up %s: %s", host, gai_strerror(error));
        return -1;
    }
    int descriptor = -1;
    for (const struct addrinfo *each = addresses; each && descriptor < 0; each = each->ai_next)
        descriptor = connect_to(each);
    if (descriptor < 0)
        log_error("cannot reach the admin port at %s: %s. Is Larder running there? -c FILE or "
                  "--admin ADDRESS names another",
                  buffer_text(&client->authority), describe(errno));
    freeaddrinfo(addresses);
    return descriptor;
}

/* These two return NULL or what went wrong. */
static const char *send_all(int descriptor, struct buffer *request) {
    while (!request->failed && buffer_length(request)) {
        struct span rest = buffer_span(request);
        ssize_t count = send(descriptor, rest.data, rest.length, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return describe(errno);
        buffer_consume(request, (size_t)MAX(count, 0));
    }
    return request->failed ? describe(ENOMEM) : NULL;
}

/* Leaves the body in `input`. HTTP/1.0 has no chunks, so it ends at its length or at the close. */
static const char *receive(int descriptor, struct buffer *input, struct http_parse *parse) {
    while (!parse->head || buffer_length(input) < parse->head->content_length) {
        if (buffer_length(input) > ANSWER_LIMIT)
            return "it is longer than 64 MiB";
        char *room = buffer_reserve(input, READ_SIZE);
        if (!room)
            return describe(ENOMEM);
        ssize_t count = recv(descriptor, room, READ_SIZE, 0);
        if (count < 0 && errno != EINTR)
            return describe(errno);
        if (count == 0 && parse->head && parse->head->content_length == HTTP_UNKNOWN_LENGTH)
            return NULL;
        if (count == 0)
            return "the connection closed early";
        buffer_commit(input, (size_t)MAX(count, 0));
        if (parse->head)
            continue;
        enum http_verdict verdict = http_parse_response(parse, buffer_span(input), HTTP_GET);
        if (verdict == HTTP_PARSED)
            buffer_consume(input, parse->length);
        else if (verdict != HTTP_INCOMPLETE)
            return "what came is not HTTP";
    }
    return NULL;
}

static void report_refusal(struct admin_client *client, int status, const char *reason) {
    const char *advice = "";
    if (status == 401)
        advice = client->settings->admin_token ? " (the token in admin-token-file was sent)"
                                               : " (give it with --admin-token-file PATH)";
    struct buffer text = {0};
    escape_percent(&text, span_of(reason), SPAN(""));
    log_error("%s%s", buffer_text(&text), advice);
    buffer_free(&text);
}

static enum exit_status interpret(struct admin_client *client, int status, struct span body,
                                  json_t **answer) {
    json_t *json = json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL);
    if (status == 200 && json_is_object(json)) {
        *answer = json;
        return EXIT_DONE;
    }
    const char *reason = json_string_value(json_object_get(json, "error"));
    if (reason)
        report_refusal(client, status, reason);
    else
        log_error("%s does not answer like Larder's admin port (status %d); is it the proxy port?",
                  buffer_text(&client->authority), status);
    json_decref(json);
    return reason && status == 400 ? EXIT_MISUSED : EXIT_FAILED;
}

static void write_request(struct admin_client *client, const char *method, struct buffer *target,
                          struct buffer *out) {
    buffer_printf(out, "%s %s HTTP/1.0\r\nHost: %s\r\n", method, buffer_text(target),
                  buffer_text(&client->authority));
    if (client->settings->admin_token)
        buffer_printf(out, "Authorization: Bearer %s\r\n", client->settings->admin_token);
    if (strcmp(method, "POST") == 0)
        buffer_add_text(out, "Content-Length: 0\r\n");
    buffer_add_text(out, "\r\n");
    out->failed |= target->failed || client->authority.failed;
}

enum exit_status admin_client_call(struct admin_client *client, const char *method,
                                   struct buffer *target, json_t **answer) {
    int descriptor = dial(client);
    if (descriptor < 0)
        return EXIT_FAILED;
    struct buffer request = {0}, input = {0};
    struct http_parse parse = {0};
    write_request(client, method, target, &request);
    const char *problem = send_all(descriptor, &request);
    if (!problem)
        problem = receive(descriptor, &input, &parse);
    close(descriptor);

    enum exit_status status = EXIT_FAILED;
    if (problem)
        log_error("no whole answer from %s: %s", buffer_text(&client->authority), problem);
    else if (parse.head)
        status = interpret(client, parse.head->status, buffer_span(&input), answer);
    http_head_release(parse.head);
    buffer_free(&request);
    buffer_free(&input);
    return status;
}
