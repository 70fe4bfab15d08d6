#include "dns/search.h"

#include "dns/system_files.h"

static const int families[DNS_FAMILIES] = {[DNS_SIX] = ADDRESS_V6, [DNS_FOUR] = ADDRESS_V4};

static bool either_is(const struct dns_search *search, enum dns_status status) {
    return search->lookups[DNS_SIX].status == status || search->lookups[DNS_FOUR].status == status;
}

static void cancel_lookups(struct dns_search *search) {
    for (size_t i = 0; i < DNS_FAMILIES; i++)
        dns_lookup_cancel(&search->lookups[i]);
}

static void end(struct dns_search *search, enum dns_status outcome) {
    search->outcome = outcome;
    search->has_ended = true;
    timer_stop(&search->deadline);
    if (outcome != DNS_FOUND)
        cancel_lookups(search);
}

/* Names that need no DNS */

static bool find_in_hosts(struct dns_search *search) {
    for (size_t i = 0; i < DNS_FAMILIES; i++) {
        struct dns_answer answer;
        if (!dns_system_find_host(search->name, families[i], &answer))
            return false;
        search->lookups[i] = (struct dns_lookup){.status = answer.status, .count = answer.count};
        memcpy(search->lookups[i].addresses, answer.addresses, sizeof answer.addresses);
    }
    return either_is(search, DNS_FOUND); /* the file may have changed between the two */
}

/* RFC 6761, 6.3. */
static bool find_localhost(struct dns_search *search) {
    static const struct address loopback[DNS_FAMILIES] = {
        [DNS_SIX] = {{[15] = 1}, 0, ADDRESS_V6}, [DNS_FOUR] = {{127, 0, 0, 1}, 0, ADDRESS_V4}};
    if (!span_equal(search->name, SPAN("localhost")) &&
        !span_ends_with(search->name, SPAN(".localhost")))
        return false;
    for (size_t i = 0; i < DNS_FAMILIES; i++)
        search->lookups[i] =
            (struct dns_lookup){.status = DNS_FOUND, .count = 1, .addresses = {loopback[i]}};
    return true;
}

/* The search list */

static size_t count_dots(struct span name) {
    size_t dots = 0;
    for (size_t i = 0; i < name.length; i++)
        dots += name.data[i] == '.';
    return dots;
}

/* The next name to ask about, in `room` or the search's own; empty if there is none.
 *
 * A name whose server failed may well exist, and a later domain would then lead to another host.
 * So after a failure only a dotted name is still tried as it is, which keeps one broken search
 * domain from cutting off the whole Internet. */
static struct span next_name(struct dns_search *search, const struct resolv_conf *conf,
                             char room[DNS_NAME_LIMIT]) {
    /* RFC 7686, 2: these must not reach DNS, under any domain. */
    bool is_onion = span_ends_with(search->name, SPAN(".onion"));
    size_t domains = search->is_absolute || is_onion ? 0 : conf->domain_count;
    size_t dots = count_dots(search->name), own_turn = dots >= conf->ndots ? 0 : domains;
    bool has_failed = search->outcome == DNS_SERVER_FAILED;
    while (search->next <= domains) {
        size_t turn = search->next++;
        if (turn == own_turn) {
            if (dots || !domains || !(has_failed || conf->no_tld_query))
                return search->name;
            continue;
        }
        struct span domain = span_of(conf->domains[turn - (turn > own_turn)]);
        if (has_failed || search->name.length + 1 + domain.length > DNS_NAME_LIMIT)
            continue;
        char *cursor = room;
        span_place(search->name, &cursor);
        span_place(SPAN("."), &cursor);
        span_place(domain, &cursor);
        return (struct span){room, (size_t)(cursor - room)};
    }
    return (struct span){0};
}

static void ask_next(struct dns_search *search) {
    unsigned version;
    const struct resolv_conf *conf = dns_resolver_conf(search->resolver, &version);
    if (version != search->conf_version) { /* its place in another list means nothing */
        search->conf_version = version;
        search->next = 0;
        search->outcome = DNS_NO_SUCH_NAME;
    }
    char room[DNS_NAME_LIMIT];
    struct span name = next_name(search, conf, room);
    if (!name.length) {
        end(search, search->outcome);
        return;
    }
    cancel_lookups(search);
    for (size_t i = 0; i < DNS_FAMILIES; i++)
        dns_lookup_start(search->resolver, &search->lookups[i], name, families[i], search->wake);
}

/* What the two lookups say of their name. Some servers drop questions for AAAA, and some deny the
 * whole name to them (RFC 4074), so only the denial of A is believed by itself. */
static enum dns_status verdict(const struct dns_search *search) {
    static const enum dns_status doubts[] = {DNS_PENDING, DNS_OVERLOADED, DNS_TIMED_OUT,
                                             DNS_SERVER_FAILED};
    if (either_is(search, DNS_FOUND))
        return DNS_FOUND;
    if (search->lookups[DNS_FOUR].status == DNS_NO_SUCH_NAME)
        return DNS_NO_SUCH_NAME;
    for (size_t i = 0; i < COUNT_OF(doubts); i++)
        if (either_is(search, doubts[i]))
            return doubts[i];
    return DNS_NO_ADDRESS;
}

enum dns_status dns_search_advance(struct dns_search *search) {
    while (!search->has_ended) {
        enum dns_status status = verdict(search);
        if (status == DNS_PENDING && !search->deadline.expired)
            return DNS_PENDING;
        if (status == DNS_PENDING) {
            end(search, DNS_TIMED_OUT);
        } else if (status == DNS_FOUND || status == DNS_OVERLOADED || status == DNS_TIMED_OUT) {
            end(search, status);
        } else {
            /* A failure says more than a name without addresses, and that more than no name. */
            if (status != DNS_NO_SUCH_NAME && search->outcome != DNS_SERVER_FAILED)
                search->outcome = status;
            ask_next(search);
        }
    }
    return search->outcome;
}

void dns_search_start(struct dns_search *search, struct dns_resolver *resolver,
                      struct reactor *reactor, struct span name, struct task *wake) {
    *search = (struct dns_search){.resolver = resolver,
                                  .wake = wake,
                                  .name = dns_name_without_root(name),
                                  .is_absolute = span_ends_with(name, SPAN(".")),
                                  .outcome = DNS_NO_SUCH_NAME};
    timer_init(&search->deadline, reactor, wake);
    if (!dns_name_is_valid(search->name)) {
        end(search, DNS_NO_SUCH_NAME);
    } else if (find_in_hosts(search) || find_localhost(search)) {
        end(search, DNS_FOUND);
    } else {
        timer_start(&search->deadline, dns_resolver_timeout(resolver));
        ask_next(search);
    }
}

void dns_search_cancel(struct dns_search *search) {
    timer_stop(&search->deadline);
    cancel_lookups(search);
}
