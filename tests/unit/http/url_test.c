#include "http/url.h"
#include "tests/unit/test.h"

static struct buffer storage;

TEST(urls_come_to_one_spelling) {
    static const struct {
        const char *given, *text, *host;
        int port, family;
    } rows[] = {
        {"HTTP://Example.COM:80", "http://example.com/", "example.com", 80, ADDRESS_NONE},
        {"https://a:443?q", "https://a/?q", "a", 443, ADDRESS_NONE},
        {"https://a:080/", "https://a:80/", "a", 80, ADDRESS_NONE},
        {"http://a:/B", "http://a/B", "a", 80, ADDRESS_NONE},
        {"http://a_b.test./", "http://a_b.test./", "a_b.test", 80, ADDRESS_NONE},
        {"http://a/@%2f//../%?|{}[]\xc3\xa9", "http://a/@%2f//../%?|{}[]\xc3\xa9", "a", 80, 0},
        {"http://1.a/", "http://1.a/", "1.a", 80, ADDRESS_NONE},
        {"http://192.0.2.1:65535/", "http://192.0.2.1:65535/", "192.0.2.1", 65535, ADDRESS_V4},
        {"http://127.1/", "http://127.0.0.1/", "127.0.0.1", 80, ADDRESS_V4},
        {"http://127.0.0.010/", "http://127.0.0.8/", "127.0.0.8", 80, ADDRESS_V4},
        {"http://0x7f000001/", "http://127.0.0.1/", "127.0.0.1", 80, ADDRESS_V4},
        {"http://2130706433./", "http://127.0.0.1/", "127.0.0.1", 80, ADDRESS_V4},
        {"http://[::FFFF:127.0.0.1]/", "http://127.0.0.1/", "127.0.0.1", 80, ADDRESS_V4},
        {"http://[0:0::1]:8000", "http://[::1]:8000/", "::1", 8000, ADDRESS_V6},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct url url;
        assert_row(!url_parse(span_of(rows[i].given), &storage, &url), rows[i].given);
        assert_span(url.text, rows[i].text);
        assert_span(url.host, rows[i].host);
        assert_span(url_host_in(url.text), rows[i].host);
        assert_span(url_host_in(url_origin(&url)), rows[i].host);
        assert_row(url.port == rows[i].port && url.address.family == rows[i].family, rows[i].given);
        assert_row(url.secure == (rows[i].text[4] == 's'), rows[i].given);
    }
}

TEST(the_url_before_makes_no_difference) {
    static const char *const rows[] = {
        "http://a/x",       "http://a/",          "http://a",
        "http://a?/",       "http://A/x",         "http://a./x",
        "http://a.b/x",     "http://a:8/x",       "http://a:80/x",
        "http://a:81/x",    "https://a/x",        "http://a@b/x",
        "http://[::1]:8/x", "http://127.0.0.1/x", "http://127.0.0.11/x",
        "http://b/x",       "http://b/@a/x"};
    struct buffer other_storage = {0};
    for (size_t i = 0; i < COUNT_OF(rows) * COUNT_OF(rows); i++) {
        const char *text = rows[i % COUNT_OF(rows)];
        struct url last, url, alone;
        url_parse(span_of(rows[i / COUNT_OF(rows)]), &storage, &last);
        assert_row(url_parse_next(span_of(text), &last, &storage, &url) ==
                       url_parse(span_of(text), &other_storage, &alone),
                   text);
        assert_row(span_equal(url.text, alone.text) && span_equal(url.authority, alone.authority) &&
                       span_equal(url.host, alone.host) && span_equal(url.path, alone.path),
                   text);
        assert_row(url.port == alone.port && url.secure == alone.secure &&
                       url.had_userinfo == alone.had_userinfo &&
                       address_same_host(&url.address, &alone.address),
                   text);
    }
    buffer_free(&other_storage);
}

TEST(userinfo_is_dropped_and_noted) {
    static const char *const rows[] = {"http://u:p@A:80/x@y", "http://u@a/x@y", "http://@a/x@y",
                                       "http://u@b:p%2f:[@a/x@y"};
    struct buffer other_storage = {0};
    struct url url, next;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(!url_parse(span_of(rows[i]), &storage, &url), rows[i]);
        assert_span(url.text, "http://a/x@y");
        assert_span(url.authority, "a");
        assert_row(url.had_userinfo && url_over(&url, url.text).had_userinfo, rows[i]);
    }
    assert_true(!url_resolve(&url, SPAN("/z"), &other_storage, &next) && next.had_userinfo);
    assert_true(!url_resolve(&url, SPAN("//a/z"), &other_storage, &next) && !next.had_userinfo);
    assert_non_null(url_resolve(&url, SPAN("//u:p@a/"), &other_storage, &next));
    assert_non_null(url_resolve(&url, SPAN("http://u:p@a/"), &other_storage, &next));
    assert_non_null(url_parse_authority(SPAN("u:p@a:443"), 0, &other_storage, &next));
    assert_true(!url_parse_next(SPAN("http://a/z"), &url, &storage, &next) && !next.had_userinfo);
    buffer_free(&other_storage);
}

TEST(bad_urls_are_refused) {
    static const char *const rows[] = {
        "",
        "/path",
        "ftp://a/",
        "http:/a",
        "http://",
        "http:///a",
        "http://:80/",
        "http://u:p@/",
        "http://u:p/q@a/",
        "http://a\\@b/",
        "http://a:0/",
        "http://a:65536/",
        "http://a:x",
        "http://a:80:80",
        "http://a:+80/",
        "http://a..b/",
        "http://.a/",
        "http://./",
        "http://a b/",
        "http://a\\b/",
        "http://a%41/",
        "http://\xc3\xa9/",
        "http://[::1",
        "http://[::1]x/",
        "http://[1.2.3.4]",
        "http://[::1%1]",
        "http://::1/",
        "http://a.1/",
        "http://256.1.1.1",
        "http://1.2.3.4.5",
        "http://a:18446744073709551696/",
    };
    struct url url;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(url_parse(span_of(rows[i]), &storage, &url), rows[i]);

    char name[255];
    memset(name, 'a', sizeof name);
    assert_null(url_parse_authority((struct span){name, 63}, 80, &storage, &url));
    assert_non_null(url_parse_authority((struct span){name, 64}, 80, &storage, &url));
    name[60] = name[120] = name[180] = name[240] = '.';
    assert_null(url_parse_authority((struct span){name, 253}, 80, &storage, &url));
    assert_non_null(url_parse_authority((struct span){name, 254}, 80, &storage, &url));
}

TEST(an_authority_keeps_its_port) {
    struct url url;
    assert_null(url_parse_authority(SPAN("Example.com"), 80, &storage, &url));
    assert_span(url.text, "example.com:80");
    assert_null(url_parse_authority(SPAN("[::1]:443"), 0, &storage, &url));
    assert_span(url.authority, "[::1]:443");
    assert_int_equal(url.address.port, 443);
    assert_non_null(url_parse_authority(SPAN("example.com"), 0, &storage, &url));
    assert_non_null(url_parse_authority(SPAN("example.com:443/"), 0, &storage, &url));
}

/* Most rows are examples in RFC 3986, 5.4. */
TEST(references_resolve) {
    static const char *const rows[][2] = {
        {"g", "http://a/b/c/g"},
        {"./g/.", "http://a/b/c/g/"},
        {"/g", "http://a/g"},
        {"//G", "http://g/"},
        {"?y", "http://a/b/c/d;p?y"},
        {"#s", "http://a/b/c/d;p?q"},
        {"", "http://a/b/c/d;p?q"},
        {"g?y/../x#s", "http://a/b/c/g?y/../x"},
        {".", "http://a/b/c/"},
        {"..", "http://a/b/"},
        {"../..", "http://a/"},
        {"../../../../g", "http://a/g"},
        {"/../g", "http://a/g"},
        {"..g", "http://a/b/c/..g"},
        {"g;x=1/../y", "http://a/b/c/y"},
        {"/", "http://a/"},
        {"/x:y", "http://a/x:y"},
        {"HTTPS://b:443/c#d", "https://b/c"},
        {"mailto:a", NULL},
        {"a b", NULL},
    };
    struct buffer base_storage = {0};
    struct url base, url;
    assert_null(url_parse(SPAN("http://a/b/c/d;p?q"), &base_storage, &base));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *problem = url_resolve(&base, span_of(rows[i][0]), &storage, &url);
        assert_row(!problem != !rows[i][1], rows[i][0]);
        if (rows[i][1])
            assert_span(url.text, rows[i][1]);
    }
    buffer_free(&base_storage);
}

TEST(host_patterns_match_whole_labels) {
    assert_true(url_host_matches(SPAN("a.test"), SPAN("a.test")));
    assert_true(url_host_matches(SPAN("a.test"), SPAN(".a.test")));
    assert_true(url_host_matches(SPAN("c.b.a.test"), SPAN(".a.test")));
    assert_false(url_host_matches(SPAN("b.a.test"), SPAN("a.test")));
    assert_false(url_host_matches(SPAN("ba.test"), SPAN(".a.test")));
}

TEST(a_parsed_url_parses_to_itself) {
    static const char *const parts[] = {"a", "B", "1", "0x", ".", ":",  "::",  "[",
                                        "]", "/", "?", "#",  "@", "80", "ffff"};
    uint64_t seed = 4;
    int parsed = 0;
    struct buffer text = {0}, second_storage = {0};
    for (int round = 0; round < 20000; round++) {
        buffer_clear(&text);
        buffer_add_text(&text, "http://");
        for (size_t count = 1 + random_below(&seed, 6); count; count--)
            buffer_add_text(&text, parts[random_below(&seed, COUNT_OF(parts))]);
        struct url first, second;
        if (url_parse(buffer_span(&text), &storage, &first))
            continue;
        parsed++;
        assert_row(!url_parse(first.text, &second_storage, &second) &&
                       span_equal(first.text, second.text) && first.port == second.port &&
                       span_equal(first.host, url_host_in(first.text)),
                   buffer_text(&text));
    }
    assert_true(parsed > 1000);
    buffer_free(&text);
    buffer_free(&second_storage);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_come_to_one_spelling),
        cmocka_unit_test(the_url_before_makes_no_difference),
        cmocka_unit_test(userinfo_is_dropped_and_noted),
        cmocka_unit_test(bad_urls_are_refused),
        cmocka_unit_test(an_authority_keeps_its_port),
        cmocka_unit_test(references_resolve),
        cmocka_unit_test(host_patterns_match_whole_labels),
        cmocka_unit_test(a_parsed_url_parses_to_itself),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_free(&storage);
    return failed;
}
