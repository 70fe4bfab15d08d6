#include "proxy/upstream/forward.h"

#include "http/parse.h"
#include "http/write.h"
#include "proxy/upstream/upgrade.h"

bool forward_hops_left(const struct http_head *request, uint64_t *hops) {
    return (request->method == HTTP_OPTIONS || request->method == HTTP_TRACE) &&
           span_to_number(http_value(request, HTTP_MAX_FORWARDS), hops);
}

struct http_head *forward_derive(const struct http_head *request, struct span method,
                                 uint64_t fields) {
    struct buffer text = {0};
    buffer_printf(&text, "%.*s / HTTP/1.%d\r\nHost: derived\r\n", SPAN_ARGS(method),
                  !request->is_1_0);
    http_write_fields(&text, request,
                      fields & ~(HTTP_BIT(HTTP_HOST) | HTTP_BIT(HTTP_CONTENT_LENGTH)));
    buffer_add(&text, SPAN("\r\n"));
    struct http_parse parse = {0};
    bool is_parsed = !text.failed && http_parse_request(&parse, buffer_span(&text)) == HTTP_PARSED;
    buffer_free(&text);
    return is_parsed ? parse.head : NULL;
}

/* OPTIONS with no path at all is about the whole server (RFC 9112, 3.2.4). */
static struct span target_of(const struct http_head *request, const struct url *url,
                             bool is_for_parent) {
    bool has_no_path = url->path.length == 1 && !span_ends_with(request->target, SPAN("/"));
    if (request->method == HTTP_OPTIONS && has_no_path)
        return is_for_parent ? url_origin(url) : SPAN("*");
    return is_for_parent ? url->text : url->path;
}

static void write_login(struct buffer *out, const struct parent *parent) {
    if (parent && parent->credentials)
        http_write_field(out, SPAN("Proxy-Authorization"), span_of(parent->credentials));
}

static void write_forwarded_for(struct buffer *out, const struct http_head *request,
                                const struct address *client) {
    char text[ADDRESS_TEXT_SIZE];
    buffer_add(out, SPAN("X-Forwarded-For: "));
    struct http_members earlier = http_members_of(request, HTTP_X_FORWARDED_FOR);
    for (struct span hop; http_members_next(&earlier, &hop);)
        buffer_printf(out, "%.*s, ", SPAN_ARGS(hop));
    buffer_printf(out, "%s\r\n", address_format(client, text));
}

void forward_write_head(struct buffer *out, const struct http_head *request,
                        const struct route *route, const struct parent *parent,
                        struct cache_fetch *cache_fetch) {
    buffer_add(out, cache_fetch && cache_fetch->is_background ? SPAN("GET") : request->method_name);
    buffer_add_byte(out, ' ');
    buffer_add(out, target_of(request, &route->url, parent != NULL));
    buffer_add(out, SPAN(" HTTP/1.1\r\n"));
    http_write_field(out, SPAN("Host"), route->url.authority);
    write_login(out, parent);

    uint64_t omitted = HTTP_BIT(HTTP_HOST) | HTTP_BIT(HTTP_CONTENT_LENGTH), hops;
    if (cache_fetch)
        omitted |= cache_fetch_write_fields(cache_fetch, out);
    if (forward_hops_left(request, &hops)) {
        omitted |= HTTP_BIT(HTTP_MAX_FORWARDS);
        http_write_number(out, SPAN("Max-Forwards"), hops - 1);
    }
    if (route->options->forwarded_for) {
        omitted |= HTTP_BIT(HTTP_X_FORWARDED_FOR);
        write_forwarded_for(out, request, &route->client);
    }
    if (request->is_1_0) /* RFC 9110, 10.1.1 */
        omitted |= HTTP_BIT(HTTP_EXPECT);
    http_write_fields(out, request, ~omitted);

    upgrade_write_offer(out, route);
    if (request->framing == HTTP_CHUNKED)
        buffer_add(out, SPAN("Transfer-Encoding: chunked\r\n"));
    else if (request->content_length != HTTP_UNKNOWN_LENGTH)
        http_write_number(out, SPAN("Content-Length"), request->content_length);
    http_write_via(out, request->is_1_0, route->options->name);
    buffer_add(out, SPAN("\r\n"));
}

void forward_write_connect(struct buffer *out, const struct route *route,
                           const struct parent *parent) {
    const struct url *url = &route->url;
    const char *port = url->secure && url->port == 443 ? ":443" : "";
    buffer_printf(out, "CONNECT %.*s%s HTTP/1.1\r\nHost: %.*s%s\r\n", SPAN_ARGS(url->authority),
                  port, SPAN_ARGS(url->authority), port);
    write_login(out, parent);
    if (route->options->forwarded_for)
        write_forwarded_for(out, route->request, &route->client);
    http_write_fields(out, route->request, HTTP_BIT(HTTP_VIA));
    http_write_via(out, route->request->is_1_0, route->options->name);
    buffer_add(out, SPAN("\r\n"));
}
