#include "dns/resolver.h"

#include <ares.h>
#include <assert.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/log.h"
#include "dns/cache.h"
#include "dns/failover.h"
#include "dns/system_files.h"

#define QUERY_LIMIT 1024

struct dns_resolver {
    struct reactor *reactor;
    struct dns_failover *failover;
    int64_t timeout;
    unsigned generation; /* counts changes of servers */
    struct dns_cache cache;
    struct table queries;

    struct resolv_conf conf;
    unsigned conf_version;
    bool follows_conf;        /* the servers are the system's */
    unsigned servers_version; /* of the conf that they came from */
    int64_t next_follow;      /* after a failure to take newer ones */
};

/* It outlives its waiters, for the cache. Its key is the family's byte and the name. */
struct query {
    struct dns_resolver *resolver;
    struct table_item item;
    struct list waiters;
    unsigned generation;
    char key[];
};

bool dns_library_init(void) {
    if (ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS)
        return false;
    if (dns_system_start("/etc/hosts", "/etc/resolv.conf"))
        return true;
    ares_library_cleanup();
    return false;
}

void dns_library_free(void) {
    dns_system_stop();
    ares_library_cleanup();
}

/* Queries */

static void copy_answer(struct dns_lookup *lookup, const struct dns_answer *answer) {
    lookup->status = answer->status;
    lookup->count = answer->count;
    memcpy(lookup->addresses, answer->addresses, sizeof lookup->addresses);
}

static void on_answer(void *asker, const struct dns_answer *answer) {
    struct query *query = asker;
    struct dns_resolver *resolver = query->resolver;
    if (query->generation == resolver->generation)
        dns_cache_add(&resolver->cache, query->item.key, answer, clock_since_boot());
    for (struct link *link; (link = list_shift(&query->waiters));) {
        struct dns_lookup *lookup = OWNER_OF(link, struct dns_lookup, link);
        copy_answer(lookup, answer);
        if (lookup->wake)
            reactor_schedule(resolver->reactor, lookup->wake);
    }
    table_remove(&resolver->queries, &query->item);
    free(query);
}

static struct query *find_query(const struct dns_resolver *resolver, struct span key) {
    struct table_item *latest = table_find(&resolver->queries, key);
    struct query *query = latest ? OWNER_OF(latest, struct query, item) : NULL;
    return query && query->generation == resolver->generation ? query : NULL;
}

static void start_query(struct dns_resolver *resolver, struct dns_lookup *lookup, struct span key,
                        int family) {
    struct query *query =
        resolver->queries.count < QUERY_LIMIT ? calloc(1, sizeof *query + key.length) : NULL;
    if (!query) {
        lookup->status = DNS_OVERLOADED;
        return;
    }
    query->resolver = resolver;
    query->generation = resolver->generation;
    char *cursor = query->key;
    table_add(&resolver->queries, &query->item, span_place(key, &cursor));
    list_init(&query->waiters);
    list_append(&query->waiters, &lookup->link);
    dns_failover_ask(resolver->failover, span_skip(key, 1), family, on_answer, query);
}

void dns_lookup_start(struct dns_resolver *resolver, struct dns_lookup *lookup, struct span name,
                      int family, struct task *wake) {
    assert(reactor_is_mine(resolver->reactor));
    *lookup = (struct dns_lookup){.status = DNS_PENDING};
    if (!dns_name_is_valid(name)) {
        lookup->status = DNS_NO_SUCH_NAME;
        return;
    }
    char bytes[1 + DNS_NAME_LIMIT] = {(char)family};
    memcpy(bytes + 1, name.data, name.length);
    struct span key = {bytes, 1 + name.length};

    const struct dns_answer *known = dns_cache_find(&resolver->cache, key, clock_since_boot());
    struct query *running = known ? NULL : find_query(resolver, key);
    if (known)
        copy_answer(lookup, known);
    else if (running)
        list_append(&running->waiters, &lookup->link);
    else
        start_query(resolver, lookup, key, family);
    lookup->wake = wake; /* only now, so that an answer from inside the call wakes nobody */
}

void dns_lookup_cancel(struct dns_lookup *lookup) {
    link_remove(&lookup->link);
}

/* The resolver */

static bool use_servers(struct dns_resolver *resolver, const struct dns_server_list *servers,
                        int64_t timeout) {
    if (!dns_failover_configure(resolver->failover, servers, timeout))
        return false;
    resolver->timeout = timeout;
    resolver->servers_version = resolver->conf_version;
    resolver->generation++;
    dns_cache_clear(&resolver->cache);
    return true;
}

const struct resolv_conf *dns_resolver_conf(struct dns_resolver *resolver, unsigned *version) {
    dns_system_update_conf(&resolver->conf, &resolver->conf_version);
    int64_t now = reactor_now(resolver->reactor);
    if (resolver->follows_conf && resolver->servers_version != resolver->conf_version &&
        now >= resolver->next_follow &&
        !use_servers(resolver, &resolver->conf.servers, resolver->timeout))
        resolver->next_follow = now + SECOND;
    *version = resolver->conf_version;
    return &resolver->conf;
}

int64_t dns_resolver_timeout(const struct dns_resolver *resolver) {
    return resolver->timeout;
}

bool dns_resolver_configure(struct dns_resolver *resolver, const struct dns_options *options) {
    dns_system_update_conf(&resolver->conf, &resolver->conf_version);
    struct dns_server_list given = {.count = MIN(options->server_count, DNS_SERVER_LIMIT)};
    for (size_t i = 0; i < given.count; i++)
        given.items[i].address = options->servers[i];
    if (given.count < options->server_count)
        log_warning("only the first %d name servers are used", DNS_SERVER_LIMIT);
    if (!use_servers(resolver, given.count ? &given : &resolver->conf.servers, options->timeout))
        return false;
    resolver->follows_conf = !given.count;
    return true;
}

struct dns_resolver *dns_resolver_new(struct reactor *reactor, const struct dns_options *options) {
    struct dns_resolver *resolver = calloc(1, sizeof *resolver);
    if (resolver && dns_cache_init(&resolver->cache) &&
        table_init(&resolver->queries, QUERY_LIMIT) &&
        (resolver->failover = dns_failover_new(reactor))) {
        resolver->reactor = reactor;
        if (dns_resolver_configure(resolver, options))
            return resolver;
    } else {
        log_error("cannot set up name lookups: out of memory");
    }
    dns_resolver_free(resolver);
    return NULL;
}

void dns_resolver_free(struct dns_resolver *resolver) {
    if (!resolver)
        return;
    dns_failover_free(resolver->failover);
    table_free(&resolver->queries);
    dns_cache_free(&resolver->cache);
    free(resolver);
}
