#include "proxy/upstream/forward.h"

#include "http/write.h"

bool forward_hops_left(const struct http_head *request, uint64_t *hops) {
    return (request->method == HTTP_OPTIONS || request->method == HTTP_TRACE) &&
           span_to_number(http_value(request, HTTP_MAX_FORWARDS), hops);
}

/* OPTIONS with no path at all is about the whole server (RFC 9112, 3.2.4). */
static struct span target_of(const struct http_head *request, const struct url *url) {
    bool has_no_path = url->path.length == 1 && !span_ends_with(request->target, SPAN("/"));
    return request->method == HTTP_OPTIONS && has_no_path ? SPAN("*") : url->path;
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
                        const struct route *route, struct claim *claim) {
    buffer_add(out, claim && claim->is_background ? SPAN("GET") : request->method_name);
    buffer_add_byte(out, ' ');
    buffer_add(out, target_of(request, &route->url));
    buffer_add(out, SPAN(" HTTP/1.1\r\n"));
    http_write_field(out, SPAN("Host"), route->url.authority);

    uint64_t omitted = HTTP_BIT(HTTP_HOST) | HTTP_BIT(HTTP_CONTENT_LENGTH), hops;
    if (claim)
        omitted |= claim_write_fields(claim, out);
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

    if (http_offers_websocket(request))
        buffer_add(out, SPAN("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    if (request->framing == HTTP_CHUNKED)
        buffer_add(out, SPAN("Transfer-Encoding: chunked\r\n"));
    else if (request->content_length != HTTP_UNKNOWN_LENGTH)
        http_write_number(out, SPAN("Content-Length"), request->content_length);
    http_write_via(out, request->is_1_0, route->options->name);
    buffer_add(out, SPAN("\r\n"));
}
