#include <stdio.h>

#include "core/buffer.h"
#include "http/line.h"
#include "http/parse.h"
#include "tests/unit/test.h"

/* A string literal with its length, since some hold a NUL. */
#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }
#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

static struct http_head *request(const char *text) {
    struct http_parse parse = {0};
    assert_row(http_parse_request(&parse, span_of(text)) == HTTP_PARSED, text);
    return parse.head;
}

static struct http_head *response(const char *text, enum http_method method) {
    struct http_parse parse = {0};
    assert_row(http_parse_response(&parse, span_of(text), method) == HTTP_PARSED, text);
    return parse.head;
}

static enum http_verdict judge(struct span text, bool is_request) {
    struct http_parse parse = {0};
    enum http_verdict verdict =
        is_request ? http_parse_request(&parse, text) : http_parse_response(&parse, text, HTTP_GET);
    assert_int_equal(parse.head != NULL, verdict == HTTP_PARSED);
    for (size_t i = 0; parse.head && i < parse.head->field_count; i++)
        assert_false(span_any(parse.head->fields[i].value, http_is_control_but_tab));
    assert_true(verdict == HTTP_PARSED || verdict == HTTP_INCOMPLETE || parse.problem);
    http_head_release(parse.head);
    return verdict;
}

/* The verdict on `before`, `count` times `part`, and `after`. */
static enum http_verdict judge_repeated(const char *before, struct span part, size_t count,
                                        const char *after) {
    struct buffer text = {0};
    buffer_add_text(&text, before);
    while (count--)
        buffer_add(&text, part);
    buffer_add_text(&text, after);
    enum http_verdict verdict =
        judge(buffer_span(&text), !span_starts_with(span_of(before), SPAN("HTTP/")));
    buffer_free(&text);
    return verdict;
}

TEST(any_method_and_target_pass_unchanged) {
    static const struct {
        const char *method, *target;
        enum http_method known_as;
    } rows[] = {
        {"GET", "http://a/@scope%2fname//b/../c?q=a|b{c}[d]^%", HTTP_GET},
        {"GET", "http://[::1]:8000/caf\xc3\xa9", HTTP_GET},
        {"CONNECT", "a_b:443", HTTP_CONNECT},
        {"OPTIONS", "*", HTTP_OPTIONS},
        {"PURGE", "http://a/", HTTP_PURGE},
        {"VERSION-CONTROL", "/", HTTP_OTHER_METHOD},
        {"QUERY", "/", HTTP_OTHER_METHOD},
        {"get", "/", HTTP_OTHER_METHOD},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char text[200];
        snprintf(text, sizeof text, "%s %s HTTP/1.1\r\nHost: a\r\n\r\n", rows[i].method,
                 rows[i].target);
        struct http_head *head = request(text);
        assert_span(head->method_name, rows[i].method);
        assert_span(head->target, rows[i].target);
        assert_row(head->method == rows[i].known_as, text);
        http_head_release(head);
    }
}

TEST(requests_are_framed) {
    static const struct {
        const char *text;
        enum http_framing framing;
        bool persistent;
    } rows[] = {
        {GET "\r\n", HTTP_NO_BODY, true},
        {"\r\n\r\n" GET "\r\n", HTTP_NO_BODY, true},
        {GET "Content-Length: 0\r\n\r\n", HTTP_NO_BODY, true},
        {GET "content-length: 007 \r\n\r\n", HTTP_BY_LENGTH, true},
        {GET "Transfer-Encoding: Chunked\r\n\r\n", HTTP_CHUNKED, true},
        {GET "Connection: a, Close\r\n\r\n", HTTP_NO_BODY, false},
        {GET "Proxy-Connection: close\r\n\r\n", HTTP_NO_BODY, false},
        {GET "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n", HTTP_NO_BODY, true},
        {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", HTTP_NO_BODY, false},
        {"CONNECT a:1 HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n", HTTP_NO_BODY, true},
        {"CONNECT a:1 HTTP/1.1\r\n\r\n", HTTP_NO_BODY, true},
        {"CONNECT a:1 HTTP/1.1\nHost: a\n\n", HTTP_NO_BODY, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_head *head = request(rows[i].text);
        assert_row(head->framing == rows[i].framing, rows[i].text);
        assert_row(head->persistent == rows[i].persistent, rows[i].text);
        http_head_release(head);
    }
}

TEST(what_follows_a_head_is_left_alone) {
    static const char *const heads[] = {
        GET "\r\n",
        GET "Connection: close\r\n\r\n",
        GET "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "CONNECT a:443 HTTP/1.1\r\nHost: a:443\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        char text[200];
        snprintf(text, sizeof text, "%s\x16\x03\n" GET "\r\n", heads[i]);
        struct http_parse parse = {0};
        assert_row(http_parse_request(&parse, span_of(text)) == HTTP_PARSED, text);
        assert_int_equal(parse.length, strlen(heads[i]));
        http_head_release(parse.head);
    }
}

TEST(fields_in_doubt_are_refused_both_ways) {
    static const struct span rows[] = {
        BYTES(CHUNKED CHUNKED),
        BYTES("Content-Length: 1\r\nContent-Length: 2\r\n"),
        BYTES("Content-Length: 1\r\nA: b\r\nContent-Length: 1\r\n 0\r\n"),
        BYTES("Content-Length: 1, 2\r\n"),
        BYTES("Content-Length: 1 2\r\n"),
        BYTES("Content-Length: +1\r\n"),
        BYTES("Content-Length: -1\r\n"),
        BYTES("Content-Length: 0x1\r\n"),
        BYTES("Content-Length:\r\n"),
        BYTES("Content-Length: 9223372036854775808\r\n"),
        BYTES("Content-Length: 18446744073709551615\r\n"),
        BYTES("Content-Length: 18446744073709551617\r\n"),
        BYTES("Transfer-Encoding:\r\n"),
        BYTES("Transfer-Encoding:\r\nContent-Length: 1\r\n"),
        BYTES("Transfer-Encoding: gzip, chunked\r\n"),
        BYTES("Transfer-Encoding: chunked, identity\r\n"),
        BYTES("Transfer-Encoding: chunked, chunked\r\n"),
        BYTES("Transfer-Encoding: xchunked\r\n"),
        BYTES("Transfer-Encoding: \vchunked\r\n"),
        BYTES("A: b\rContent-Length: 1\r\n"),
        BYTES("A: b\r\rtransfer-encoding : chunked\r\n"),
        BYTES("A: b\0\r\n"),
        BYTES("Content-Length\r\n : 1\r\n"),
        BYTES("\rA: b\r\n"),
        BYTES("\r\r\n"),
        BYTES("Two words: x\r\n"),
        BYTES("Content-Length x: 1\r\n"),
        BYTES(": nameless\r\n"),
        BYTES("no colon\r\n"),
        BYTES("A\0B: c\r\n"),
        BYTES("Caf\xc3\xa9: c\r\n"),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(judge_repeated(GET, rows[i], 1, "\r\n") == HTTP_MALFORMED, rows[i].data);
        assert_row(judge_repeated(OK, rows[i], 1, "\r\n") == HTTP_MALFORMED, rows[i].data);
    }
}

/* llhttp has states of its own for some fields, so each byte is tried at each place of each. A
 * response is mended, unless the byte is NUL or is in a name or in one of the last two fields. */
TEST(no_control_byte_passes_in_a_field) {
    static const char *const lines[] = {
        "A: bc",      "Connection: close, x", "Proxy-Connection: keep-alive",
        "Upgrade: x", "Content-Length: 12",   "Transfer-Encoding: chunked"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (size_t at = 0; at <= strlen(lines[i]); at++) {
            for (int c = 0; c <= ' '; c++) {
                if (c == '\t' || c == '\n')
                    continue;
                char line[80];
                int length = snprintf(line, sizeof line, "%.*s%c%s\r\n", (int)at, lines[i],
                                      c == ' ' ? '\x7f' : c, lines[i] + at);
                struct span text = {line, (size_t)length};
                assert_row(judge_repeated(GET, text, 1, "\r\n") == HTTP_MALFORMED, line);
                bool is_mended = c && i < 4 && at > strcspn(lines[i], ":");
                assert_row(judge_repeated(OK, text, 1, "\r\n") ==
                               (is_mended ? HTTP_PARSED : HTTP_MALFORMED),
                           line);
            }
        }
    }
}

TEST(a_request_gets_no_tolerance) {
    static const struct span rows[] = {
        BYTES("GET / HTTP/1.1\nHost: a\r\n\r\n"),
        BYTES("GET / HTTP/1.1\r\nHost: a\n\r\n"),
        BYTES(GET "\n"),
        BYTES("\n" GET "\r\n"),
        BYTES(GET "A: b\r\n c\r\n\r\n"),
        BYTES(GET "A: b\r\n\tc: d\r\n\r\n"),
        BYTES(GET "A : b\r\n\r\n"),
        BYTES(GET "Content-Length : 1\r\n\r\n"),
        BYTES(GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"),
        BYTES(GET "Content-Length: 1, 1\r\n\r\n"),
        BYTES(GET "Content-Length: 1\r\n" CHUNKED "\r\n"),
        BYTES(GET CHUNKED "Content-Length: 1\r\n"
                          "\r\n"),
        BYTES(GET "Transfer-Encoding: identity\r\n"
                  "\r\n"),
        BYTES(GET "A: b\rXContent-Length: 1\r\n"
                  "\r\n"),
        BYTES(GET "A: b\r\r\n"
                  "\r\n"),
        BYTES(GET "A:\rXB: c\r\n"
                  "\r\n"),
        BYTES(GET "Host: a\r\n\r\n"),
        BYTES("GET / HTTP/1.1\r\n\r\n"),
        BYTES("PUT / HTTP/1.0\r\n" CHUNKED "\r\n"),
        BYTES("CONNECT a:1 HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n"),
        BYTES("CONNECT a:1 HTTP/1.1\nContent-Length : 1\n\n"),
        BYTES("CONNECT a:1 HTTP/1.1\nTransfer-Encoding: identity\n\n"),
        BYTES("CONNECT a:1 HTTP/1.1\nContent-Length: 0\n" CHUNKED "\n"),
        BYTES("CONNECTS a:1 HTTP/1.0\n\n"),
        BYTES("GET /\r\n"),
        BYTES("GET  / HTTP/1.1\r\n"),
        BYTES("GET /a b HTTP/1.1\r\n"),
        BYTES("GET /\0 HTTP/1.1\r\n"),
        BYTES("GET /\t HTTP/1.1\r\n"),
        BYTES("GET / HTTP/1.1 \r\n"),
        BYTES("GET / HTTP/1.1\r\r\n"),
        BYTES("GET / RTSP/1.0\r\n"),
        BYTES("GET / http/1.1\r\n"),
        BYTES("\x16\x03\x01"),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(judge(rows[i], true) == HTTP_MALFORMED, rows[i].data);
    assert_int_equal(judge(SPAN("GET / HTTP/0.9\r\n\r\n"), true), HTTP_UNSUPPORTED_VERSION);
    assert_int_equal(judge(SPAN("PRI * HTTP/2.0\r\n"), true), HTTP_UNSUPPORTED_VERSION);
}

TEST(bad_responses_are_refused) {
    static const struct span rows[] = {
        BYTES("HTTP/1.1 20 OK\r\n\r\n"),
        BYTES("HTTP/1.1 2000 OK\r\n\r\n"),
        BYTES("HTTP/1.1 099 OK\r\n\r\n"),
        BYTES("HTTP/1.1 200OK\r\n\r\n"),
        BYTES("HTTP/1.1 200 O\0K\r\n\r\n"),
        BYTES("HTTP/1.1 200 OK\r\r\n\r\n"),
        BYTES("RTSP/1.0 200 OK\r\n\r\n"),
        BYTES("SSH-2.0"),
        BYTES(" " OK "\r\n"),
        BYTES("HTTP/1.0 200 OK\r\n" CHUNKED "\r\n"),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(judge(rows[i], false) == HTTP_MALFORMED, rows[i].data);
    assert_int_equal(judge(SPAN("HTTP/2.0 200 OK\r\n\r\n"), false), HTTP_UNSUPPORTED_VERSION);
}

TEST(an_untidy_response_is_put_into_clean_form) {
    struct http_head *head = response("HTTP/1.1 200\nA : b \t\nFolded: one\n\t two\nEmpty:\n"
                                      "Content-Length: 5, 5\nContent-Length: 5\n\n",
                                      HTTP_GET);
    static const char *const fields[][2] = {
        {"A", "b"}, {"Folded", "one two"}, {"Empty", ""}, {"Content-Length", "5"}};
    assert_int_equal(head->status, 200);
    assert_span(head->reason, "");
    assert_int_equal(head->content_length, 5);
    assert_int_equal(head->field_count, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        assert_span(head->fields[i].name, fields[i][0]);
        assert_span(head->fields[i].value, fields[i][1]);
    }
    http_head_release(head);
}

TEST(a_response_in_doubt_is_irregular_and_ends_its_connection) {
    static const struct {
        const char *text;
        enum http_framing framing;
        bool is_irregular;
    } rows[] = {
        {OK "Content-Length: 1\r\n" CHUNKED "\r\n", HTTP_CHUNKED, true},
        {OK CHUNKED "Content-Length: x\r\n\r\n", HTTP_CHUNKED, true},
        {OK "Transfer-Encoding: identity\r\nContent-Length: 1\r\n\r\n", HTTP_BY_LENGTH, true},
        {"ICY 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\n", HTTP_BY_LENGTH, true},
        {OK " Cache-Control: private\r\n" CHUNKED "\r\n", HTTP_CHUNKED, true},
        {OK "A: b\rCache-Control: private\r\n" CHUNKED "\r\n", HTTP_CHUNKED, true},
        {OK "Cache-Control: no-\1store\r\n" CHUNKED "\r\n", HTTP_CHUNKED, true},
        {"HTTP/1.1 304 A\r\nContent-Length: -1\r\n\r\n", HTTP_NO_BODY, true},
        {OK "A: b\1c\r\n" CHUNKED "\r\n", HTTP_CHUNKED, false},
        {"HTTP/1.1\t200\tOK\nA : b\n c\n" CHUNKED "\n", HTTP_CHUNKED, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_head *head = response(rows[i].text, HTTP_GET);
        assert_row(head->framing == rows[i].framing, rows[i].text);
        assert_row(head->is_irregular == rows[i].is_irregular, rows[i].text);
        assert_row(head->persistent != rows[i].is_irregular, rows[i].text);
        assert_row(head->content_length ==
                       (head->framing == HTTP_BY_LENGTH ? 1 : HTTP_UNKNOWN_LENGTH),
                   rows[i].text);
        http_head_release(head);
    }
}

TEST(a_refusal_names_the_field_and_quotes_no_value) {
    static const char *const rows[][2] = {
        {GET "X-Key: se\1cret\r\n\r\n", "its field X-Key has a control character"},
        {GET "X-Key : secret\r\n\r\n", "its field X-Key has a space before its colon"},
        {GET "X-Key: secret\n", "its field X-Key ends without CRLF"},
        {GET "X-Key se:cret\r\n\r\n", "its line that starts with X-Key has an invalid name"},
        {GET "Cookie secret\r\n\r\n", "its line that starts with Cookie has no colon"},
        {GET "secret\r\n\r\n", "the line after its field Host has no colon"},
        {GET " se:cret\r\n\r\n", "the line after its field Host starts with white space"},
        {GET "\n", "the line after its field Host ends without CRLF"},
        {"GET / HTTP/1.1\r\n: secret\r\n\r\n", "its second line has an invalid name"},
        {"GET /secret HTTP/1.1\n", "its first line ends without CRLF"},
        {"\n" GET "X-Ke", "a blank line before it ends without CRLF"},
        {GET "Content-Length: secret\r\n\r\n", "its Content-Length is not one plain number"},
        {GET "A-Name-That-Is-Longer-Than-Any-In-Use : b\r\n\r\n",
         "its field A-Name-That-Is-Longer-Than-Any-I has a space before its colon"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_parse parse = {0};
        assert_row(http_parse_request(&parse, span_of(rows[i][0])) == HTTP_MALFORMED, rows[i][0]);
        assert_string_equal(parse.problem, rows[i][1]);
    }
}

TEST(responses_are_framed) {
    static const struct {
        const char *text;
        enum http_method method;
        enum http_framing framing;
        bool persistent;
    } rows[] = {
        {OK "Content-Length: 5\r\n\r\n", HTTP_GET, HTTP_BY_LENGTH, true},
        {OK "Content-Length: 5\r\n\r\n", HTTP_HEAD, HTTP_NO_BODY, true},
        {OK "Content-Length: 5\r\n\r\n", HTTP_CONNECT, HTTP_NO_BODY, true},
        {OK CHUNKED "\r\n", HTTP_HEAD, HTTP_NO_BODY, true},
        {OK "Transfer-Encoding: chunked\t\r\n\r\n", HTTP_GET, HTTP_CHUNKED, true},
        {OK "\r\n", HTTP_GET, HTTP_UNTIL_CLOSE, false},
        {"HTTP/1.1 407 A\r\nContent-Length: 5\r\n\r\n", HTTP_CONNECT, HTTP_BY_LENGTH, true},
        {"HTTP/1.1 103 A\r\nContent-Length: 5\r\n\r\n", HTTP_GET, HTTP_NO_BODY, true},
        {"HTTP/1.1 304 A\r\nContent-Length: 5\r\n\r\n", HTTP_GET, HTTP_NO_BODY, true},
        {"HTTP/1.1 204 A\r\nContent-Length: 5\r\n\r\n", HTTP_GET, HTTP_NO_BODY, false},
        {"HTTP/1.1 204 A\r\n\r\n", HTTP_GET, HTTP_NO_BODY, true},
        {"HTTP/1.0 200 A\r\nContent-Length: 5\r\n\r\n", HTTP_GET, HTTP_BY_LENGTH, false},
        {"HTTP/1.0 204 A\r\nConnection: Keep-Alive\r\n\r\n", HTTP_GET, HTTP_NO_BODY, true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_head *head = response(rows[i].text, rows[i].method);
        assert_row(head->framing == rows[i].framing, rows[i].text);
        assert_row(head->persistent == rows[i].persistent, rows[i].text);
        http_head_release(head);
    }
}

TEST(limits_are_exact) {
    const char *version = " HTTP/1.0\r\n\r\n";
    assert_int_equal(judge_repeated("GET ", SPAN("/"), HTTP_TARGET_LIMIT, version), HTTP_PARSED);
    assert_int_equal(judge_repeated("GET ", SPAN("/"), HTTP_TARGET_LIMIT + 1, ""),
                     HTTP_TARGET_TOO_LONG);
    assert_int_equal(judge_repeated("GET ", SPAN("/"), MIB, version), HTTP_TARGET_TOO_LONG);

    size_t room = HTTP_HEAD_LIMIT - strlen(GET "A: \r\n\r\n");
    assert_int_equal(judge_repeated(GET "A: ", SPAN("x"), room, "\r\n\r\n"), HTTP_PARSED);
    assert_int_equal(judge_repeated(GET "A: ", SPAN("x"), room + 1, "\r\n\r\n"),
                     HTTP_HEAD_TOO_LARGE);
    assert_int_equal(judge_repeated(OK "A: ", SPAN("x"), 2 * MIB, ""), HTTP_HEAD_TOO_LARGE);
    assert_int_equal(judge_repeated("", SPAN("\r\n"), HTTP_HEAD_LIMIT, ""), HTTP_HEAD_TOO_LARGE);

    assert_int_equal(judge_repeated(OK, SPAN("A:\n"), HTTP_FIELD_LIMIT, "\n"), HTTP_PARSED);
    assert_int_equal(judge_repeated(OK, SPAN("A:\n"), HTTP_FIELD_LIMIT + 1, ""),
                     HTTP_HEAD_TOO_LARGE);
}

TEST(questions_about_a_head) {
    struct http_head *head =
        request(GET "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\nVary: a,, b\r\n"
                    "Authorization: ntlm abc\r\nVary: C\r\nVia: 1.0 one (two), 1.1 Three\r\n\r\n");
    assert_span(http_value(head, HTTP_VARY), "a,, b");
    assert_int_equal(http_count(head, HTTP_VARY), 2);
    assert_true(http_lists(head, HTTP_VARY, SPAN("c")));
    assert_false(http_lists(head, HTTP_VARY, SPAN("")) || http_has(head, HTTP_COOKIE));
    assert_true(http_offers_websocket(head) && http_authenticates_connection(head));
    assert_true(http_came_through(head, SPAN("one")) && http_came_through(head, SPAN("three")));
    assert_false(http_came_through(head, SPAN("two")) || http_came_through(head, SPAN("on")));
    http_head_release(head);

    head = request(GET "Connection: Upgrade\r\nUpgrade: h2c\r\nAuthorization: Basic NTLM\r\n\r\n");
    assert_false(http_offers_websocket(head) || http_authenticates_connection(head));
    http_head_release(head);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_method_and_target_pass_unchanged),
        cmocka_unit_test(requests_are_framed),
        cmocka_unit_test(what_follows_a_head_is_left_alone),
        cmocka_unit_test(fields_in_doubt_are_refused_both_ways),
        cmocka_unit_test(no_control_byte_passes_in_a_field),
        cmocka_unit_test(a_request_gets_no_tolerance),
        cmocka_unit_test(bad_responses_are_refused),
        cmocka_unit_test(an_untidy_response_is_put_into_clean_form),
        cmocka_unit_test(a_response_in_doubt_is_irregular_and_ends_its_connection),
        cmocka_unit_test(a_refusal_names_the_field_and_quotes_no_value),
        cmocka_unit_test(responses_are_framed),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(questions_about_a_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
