#include <stdio.h>
#include <stdlib.h>

#include "dns/channel.h"
#include "dns/hosts.h"
#include "dns/resolver.h"
#include "dns/system_files.h"
#include "tests/unit/dns/name_server.h"

static struct reactor reactor;
static struct name_server server;
static struct dns_resolver *resolver;
static struct task wake;

static void stop_reactor(struct task *task) {
    (void)task;
    reactor_stop(&reactor);
}

static struct dns_options options_for(const struct name_server *target, int64_t timeout) {
    return (struct dns_options){.servers = &target->address, .server_count = 1, .timeout = timeout};
}

static void configure(const struct name_server *target, int64_t timeout) {
    struct dns_options options = options_for(target, timeout);
    assert_true(dns_resolver_configure(resolver, &options));
}

static int set_up(void **state) {
    (void)state;
    assert_true(reactor_init(&reactor));
    wake = (struct task){.run = stop_reactor};
    name_server_start(&server, &reactor, 1);
    struct dns_options options = options_for(&server, MINUTE);
    resolver = dns_resolver_new(&reactor, &options);
    return !resolver;
}

static int tear_down(void **state) {
    (void)state;
    dns_resolver_free(resolver);
    name_server_stop(&server);
    reactor_free(&reactor);
    return 0;
}

static enum dns_status start(struct dns_lookup *lookup, const char *name, int family) {
    dns_lookup_start(resolver, lookup, span_of(name), family, &wake);
    return lookup->status;
}

static enum dns_status await(const struct dns_lookup *lookup) {
    while (lookup->status == DNS_PENDING)
        reactor_run(&reactor);
    return lookup->status;
}

static enum dns_status resolve(struct dns_lookup *lookup, const char *name, int family) {
    start(lookup, name, family);
    return await(lookup);
}

static void assert_found(const struct dns_lookup *lookup, const char *address) {
    char text[ADDRESS_TEXT_SIZE];
    assert_int_equal(await(lookup), DNS_FOUND);
    assert_string_equal(address_format(&lookup->addresses[0], text), address);
    assert_int_equal(lookup->addresses[0].port, 0);
}

TEST(each_family_has_its_own_answer) {
    struct dns_lookup v4, v6;
    assert_int_equal(start(&v4, "www.test", ADDRESS_V4), DNS_PENDING);
    assert_int_equal(start(&v6, "www.test", ADDRESS_V6), DNS_PENDING);
    assert_found(&v4, "192.0.2.1");
    assert_found(&v6, "2001:db8::1");
}

TEST(every_outcome_is_named_and_remembered) {
    static const struct {
        const char *name;
        int family;
        enum dns_status status;
        size_t count;
    } rows[] = {
        {"www.test", ADDRESS_V4, DNS_FOUND, 1},
        {"alias.test", ADDRESS_V6, DNS_FOUND, 1},
        {"many.test", ADDRESS_V4, DNS_FOUND, DNS_ADDRESS_LIMIT},
        {"_under-score.1.test", ADDRESS_V4, DNS_FOUND, 1},
        {"missing.test", ADDRESS_V4, DNS_NO_SUCH_NAME, 0},
        {"v4only.test", ADDRESS_V6, DNS_NO_ADDRESS, 0},
        {"dangling.test", ADDRESS_V4, DNS_NO_ADDRESS, 0},
        {"broken.test", ADDRESS_V4, DNS_SERVER_FAILED, 0},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct dns_lookup first, second;
        assert_row(resolve(&first, rows[i].name, rows[i].family) == rows[i].status, rows[i].name);
        assert_row(start(&second, rows[i].name, rows[i].family) == rows[i].status, rows[i].name);
        assert_row(first.count == rows[i].count && second.count == rows[i].count, rows[i].name);
        assert_row(!link_is_listed(&wake.link), rows[i].name);
    }
}

TEST(what_is_no_host_name_is_not_asked) {
    char too_long[300] = {0}, long_label[80] = {0};
    memset(too_long, 'a', sizeof too_long - 1);
    memset(long_label, 'a', sizeof long_label - 1);
    const char *names[] = {"",    "127.0.0.010", "127.1",   "2130706433", "a\\.b.test",
                           "::1", "a b.test",    "a..test", too_long,     long_label};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct dns_lookup lookup;
        assert_row(start(&lookup, names[i], ADDRESS_V4) == DNS_NO_SUCH_NAME, names[i]);
    }
}

TEST(askers_share_a_query_and_may_leave_it) {
    struct dns_lookup *leaver = malloc(sizeof *leaver), stayers[3];
    start(leaver, "www.test", ADDRESS_V4);
    for (size_t i = 0; i < COUNT_OF(stayers); i++)
        start(&stayers[i], "www.test", ADDRESS_V4);
    dns_lookup_cancel(leaver);
    free(leaver);
    for (size_t i = 0; i < COUNT_OF(stayers); i++) {
        assert_found(&stayers[i], "192.0.2.1");
        dns_lookup_cancel(&stayers[i]);
    }
    assert_int_equal(server.questions, 1);
}

TEST(a_dropped_aaaa_question_does_not_hold_up_a) {
    struct dns_lookup v4, v6;
    start(&v6, "v6silent.test", ADDRESS_V6);
    assert_int_equal(resolve(&v4, "v6silent.test", ADDRESS_V4), DNS_FOUND);
    assert_int_equal(v6.status, DNS_PENDING);
    dns_lookup_cancel(&v6);
}

TEST(a_lost_question_is_sent_again) {
    struct dns_lookup lookup;
    assert_int_equal(resolve(&lookup, "lossy.test", ADDRESS_V4), DNS_FOUND);
    assert_int_equal(server.questions, 2);
}

TEST(silence_times_out) {
    struct dns_lookup lookup;
    configure(&server, 50);
    assert_int_equal(resolve(&lookup, "silent.test", ADDRESS_V4), DNS_TIMED_OUT);
}

TEST(a_closed_port_fails_and_the_next_server_is_tried) {
    struct name_server closed;
    struct dns_lookup lookup;
    name_server_start(&closed, &reactor, 2);
    name_server_stop(&closed);
    configure(&closed, MINUTE);
    assert_int_equal(resolve(&lookup, "www.test", ADDRESS_V4), DNS_SERVER_FAILED);

    struct address both[] = {closed.address, server.address};
    assert_true(dns_resolver_configure(resolver, &(struct dns_options){both, 2, MINUTE}));
    assert_int_equal(resolve(&lookup, "www.test", ADDRESS_V4), DNS_FOUND);
}

TEST(new_options_empty_the_cache_and_spare_lookups_in_flight) {
    struct name_server other;
    struct dns_lookup before, after;
    name_server_start(&other, &reactor, 2);
    resolve(&before, "cached.test", ADDRESS_V4);
    start(&before, "www.test", ADDRESS_V4);
    configure(&other, MINUTE);
    assert_found(&before, "192.0.2.1");
    start(&after, "www.test", ADDRESS_V4);
    assert_found(&after, "192.0.2.2");
    start(&after, "cached.test", ADDRESS_V4);
    assert_found(&after, "192.0.2.2");
    name_server_stop(&other);
}

/* Asks a question that stays open. */
static enum dns_status abandon_lookup(size_t number) {
    char name[40];
    struct dns_lookup lookup;
    snprintf(name, sizeof name, "silent.%zu.test", number);
    start(&lookup, name, ADDRESS_V4);
    dns_lookup_cancel(&lookup);
    return lookup.status;
}

TEST(a_busy_resolver_changes_its_source_port) {
    struct dns_lookup last;
    for (size_t i = 0; i < 100; i++)
        abandon_lookup(i);
    assert_int_equal(resolve(&last, "www.test", ADDRESS_V4), DNS_FOUND);
    assert_true(server.port_changes > 0);
}

TEST(lookups_in_flight_are_bounded) {
    size_t accepted = 0;
    while (accepted < 5000 && abandon_lookup(accepted) == DNS_PENDING)
        accepted++;
    assert_in_range(accepted, 1000, 4999);
    assert_int_equal(abandon_lookup(accepted), DNS_OVERLOADED);
    configure(&server, MINUTE);
}

static struct dns_answer channel_answer;

static void keep_answer(struct dns_question *question, const struct dns_answer *found) {
    (void)question;
    channel_answer = *found;
    reactor_stop(&reactor);
}

TEST(an_alias_shortens_the_ttl) {
    struct dns_channel *channel =
        dns_channel_new(&reactor, &(struct dns_server){.address = server.address}, MINUTE);
    struct dns_question question = {.answered = keep_answer};
    dns_channel_ask(channel, &question, "www.test", ADDRESS_V4);
    reactor_run(&reactor);
    assert_int_equal(channel_answer.ttl, 300 * SECOND);
    dns_channel_ask(channel, &question, "alias.test", ADDRESS_V4);
    reactor_run(&reactor);
    assert_int_equal(channel_answer.ttl, 7 * SECOND);
    dns_channel_free(channel);
}

/* The system's files */

static struct resolv_conf conf;

static void parse_conf(const char *text, struct resolv_environment environment) {
    resolv_conf_parse(&conf, span_of(text), &environment);
}

TEST(the_search_list_has_several_sources) {
    static const struct {
        const char *text;
        struct resolv_environment environment;
        const char *domains;
    } rows[] = {
        {"", {.host_name = "box"}, ""},
        {"", {.host_name = "box.own.test"}, "own.test "},
        {"search .", {.host_name = "box.own.test"}, ""},
        {"search A.Test.\tb.test # c.test\r\n", {0}, "a.test b.test "},
        {"search a.test\ndomain b.test c.test\n;search d.test\nsearch\n", {0}, "b.test "},
        {"domain a.test\r\nsearch b..test c.test\r\n", {0}, "c.test "},
        {"search a.test", {.localdomain = "b.test c.test"}, "b.test c.test "},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer domains = {0};
        parse_conf(rows[i].text, rows[i].environment);
        for (size_t j = 0; j < conf.domain_count; j++)
            buffer_printf(&domains, "%s ", conf.domains[j]);
        assert_string_equal(buffer_text(&domains), rows[i].domains);
        buffer_free(&domains);
    }
}

TEST(servers_and_options_are_read) {
    char text[ADDRESS_TEXT_SIZE];
    parse_conf("nameserver nonsense\noptions ndots:x", (struct resolv_environment){0});
    assert_int_equal(conf.ndots, 1);
    assert_int_equal(conf.servers.count, 1);
    assert_string_equal(address_format_with_port(&conf.servers.items[0].address, text),
                        "127.0.0.1:53");
    parse_conf("nameserver 192.0.2.1\nnameserver fe80::1%eth0\noptions edns0 ndots:99",
               (struct resolv_environment){0});
    assert_int_equal(conf.ndots, 15);
    assert_int_equal(conf.servers.count, 2);
    assert_string_equal(conf.servers.items[1].zone, "eth0");
    parse_conf("options ndots:5", (struct resolv_environment){.res_options = "ndots:2"});
    assert_int_equal(conf.ndots, 2);
}

TEST(servers_and_domains_are_bounded) {
    struct buffer text = {0};
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, "nameserver 192.0.2.%d\n", i);
    buffer_add_text(&text, "search");
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, " d%d.test", i);
    parse_conf(buffer_text(&text), (struct resolv_environment){0});
    assert_int_equal(conf.servers.count, DNS_SERVER_LIMIT);
    assert_int_equal(conf.domain_count, DNS_DOMAIN_LIMIT);
    assert_true(conf.is_cut);
    buffer_free(&text);
}

TEST(a_listed_name_keeps_its_first_addresses_in_order) {
    struct buffer text = {0};
    struct hosts hosts = {0};
    struct dns_answer found;
    for (int i = 100; i > 0; i--)
        buffer_printf(&text, "192.0.2.%d many.test bad..name MANY.test\n", i);
    buffer_add_text(&text, "2001:db8::1 many.test six.test\n");
    assert_true(hosts_parse(&hosts, buffer_span(&text)));
    assert_true(hosts_find(&hosts, SPAN("many.test"), ADDRESS_V4, &found));
    assert_int_equal(found.count, DNS_ADDRESS_LIMIT);
    for (size_t i = 0; i < found.count; i++)
        assert_int_equal(found.addresses[i].bytes[3], 100 - i);
    assert_true(hosts_find(&hosts, SPAN("many.test"), ADDRESS_V6, &found));
    assert_int_equal(found.count, 1);
    assert_true(hosts_find(&hosts, SPAN("six.test"), ADDRESS_V4, &found));
    assert_int_equal(found.status, DNS_NO_ADDRESS);
    assert_false(hosts_find(&hosts, SPAN("many"), ADDRESS_V4, &found));
    hosts_free(&hosts);
    buffer_free(&text);
}

TEST(the_names_of_a_hosts_file_are_bounded) {
    struct buffer text = {0};
    struct hosts hosts = {0};
    struct dns_answer found;
    buffer_add_text(&text, "::1");
    for (int i = 0; i < HOSTS_NAME_LIMIT; i++)
        buffer_add_text(&text, " a");
    buffer_add_text(&text, " b");
    assert_true(hosts_parse(&hosts, buffer_span(&text)) && hosts.is_cut);
    assert_true(hosts_find(&hosts, SPAN("a"), ADDRESS_V6, &found));
    assert_false(hosts_find(&hosts, SPAN("b"), ADDRESS_V6, &found));
    hosts_free(&hosts);
    buffer_free(&text);
}

static void replace_file(const char *path, const char *text, off_t size) {
    char draft[] = "/tmp/larder-draft-XXXXXX";
    int fd = mkstemp(draft);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_int_equal(ftruncate(fd, MAX(size, (off_t)strlen(text))), 0);
    close(fd);
    assert_int_equal(rename(draft, path), 0);
}

static bool is_listed(const char *name) {
    dns_system_refresh();
    return dns_system_find_host(span_of(name), ADDRESS_V4, &(struct dns_answer){0});
}

TEST(the_hosts_file_may_be_replaced_too_large_unreadable_or_missing) {
    char path[] = "/tmp/larder-hosts-XXXXXX";
    close(mkstemp(path));
    dns_system_stop();
    assert_true(dns_system_start(path, "/dev/null"));
    replace_file(path, "192.0.2.1 one.test\n", 0);
    assert_true(is_listed("one.test"));
    replace_file(path, "192.0.2.1 two.test\n192.0.2.1 cut.test ", 65 * MIB);
    assert_true(is_listed("two.test") && !is_listed("one.test") && !is_listed("cut.test"));

    char to_folder[sizeof path + 1];
    snprintf(to_folder, sizeof to_folder, "%s~", path);
    assert_true(symlink(".", to_folder) == 0 && rename(to_folder, path) == 0);
    assert_true(is_listed("two.test"));
    assert_int_equal(unlink(path), 0);
    assert_false(is_listed("two.test"));
    dns_system_stop();
}

#define WITH_RESOLVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RESOLVER(each_family_has_its_own_answer),
        WITH_RESOLVER(every_outcome_is_named_and_remembered),
        WITH_RESOLVER(what_is_no_host_name_is_not_asked),
        WITH_RESOLVER(askers_share_a_query_and_may_leave_it),
        WITH_RESOLVER(a_dropped_aaaa_question_does_not_hold_up_a),
        WITH_RESOLVER(a_lost_question_is_sent_again),
        WITH_RESOLVER(silence_times_out),
        WITH_RESOLVER(a_closed_port_fails_and_the_next_server_is_tried),
        WITH_RESOLVER(new_options_empty_the_cache_and_spare_lookups_in_flight),
        WITH_RESOLVER(a_busy_resolver_changes_its_source_port),
        WITH_RESOLVER(lookups_in_flight_are_bounded),
        WITH_RESOLVER(an_alias_shortens_the_ttl),
        cmocka_unit_test(the_search_list_has_several_sources),
        cmocka_unit_test(servers_and_options_are_read),
        cmocka_unit_test(servers_and_domains_are_bounded),
        cmocka_unit_test(a_listed_name_keeps_its_first_addresses_in_order),
        cmocka_unit_test(the_names_of_a_hosts_file_are_bounded),
        cmocka_unit_test(the_hosts_file_may_be_replaced_too_large_unreadable_or_missing),
    };
    if (!dns_library_init())
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    dns_library_free();
    return failed;
}
