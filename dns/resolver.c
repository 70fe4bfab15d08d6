#include "dns/resolver.h"

#include <assert.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/timer.h"
#include "dns/cache.h"
#include "dns/channel.h"

#define NAME_LIMIT 253
#define KEY_SIZE (1 + NAME_LIMIT + 1) /* the family, the name and a NUL */
#define QUERY_LIMIT 1024
#define DRAINING_LIMIT 32

/* Only a single label is tried with the search list, and c-ares has one list for each channel. */
enum name_kind { DOTTED_NAME, SINGLE_LABEL, NAME_KINDS };

struct dns_resolver {
    struct reactor *reactor;
    struct dns_options options;
    struct address *servers; /* what options.servers points to */
    unsigned generation;     /* counts changes of options */
    struct dns_cache cache;
    struct table queries; /* those that c-ares has yet to answer */
    struct dns_channel *channels[NAME_KINDS];
    struct dns_channel *draining[DRAINING_LIMIT]; /* replaced, but with questions open */
    size_t draining_count;
};

/* c-ares cannot cancel one question, so a query outlives its deadline and its waiters. */
struct query {
    struct dns_question question;
    struct dns_resolver *resolver;
    struct table_item item;
    struct list waiters;
    struct timer deadline;
    struct task give_up;
    unsigned generation;
    bool given_up;
    char key[];
};

/* Channels */

static void free_drained_channels(struct dns_resolver *resolver) {
    for (size_t i = resolver->draining_count; i-- > 0;) {
        if (dns_channel_is_idle(resolver->draining[i])) {
            dns_channel_free(resolver->draining[i]);
            resolver->draining[i] = resolver->draining[--resolver->draining_count];
        }
    }
}

static void replace_channel(struct dns_resolver *resolver, enum name_kind kind,
                            struct dns_channel *channel) {
    assert(resolver->draining_count < DRAINING_LIMIT);
    if (resolver->channels[kind])
        resolver->draining[resolver->draining_count++] = resolver->channels[kind];
    resolver->channels[kind] = channel;
    free_drained_channels(resolver);
}

/* A worn channel serves on if it cannot be replaced. Half the room is kept for new options. */
static struct dns_channel *channel_for(struct dns_resolver *resolver, struct span name) {
    enum name_kind kind = span_has(name, '.') ? DOTTED_NAME : SINGLE_LABEL;
    free_drained_channels(resolver);
    if (dns_channel_is_worn(resolver->channels[kind]) &&
        resolver->draining_count < DRAINING_LIMIT / 2) {
        struct dns_channel *fresh =
            dns_channel_new(resolver->reactor, &resolver->options, kind == SINGLE_LABEL);
        if (fresh)
            replace_channel(resolver, kind, fresh);
    }
    return resolver->channels[kind];
}

/* Queries */

static void copy_answer(struct dns_lookup *lookup, const struct dns_answer *answer) {
    lookup->status = answer->status;
    lookup->count = answer->count;
    memcpy(lookup->addresses, answer->addresses, sizeof lookup->addresses);
}

static void publish(struct query *query, const struct dns_answer *answer) {
    struct dns_resolver *resolver = query->resolver;
    if (query->generation == resolver->generation)
        dns_cache_add(&resolver->cache, query->item.key, answer, clock_since_boot());
    for (struct link *link; (link = list_shift(&query->waiters));) {
        struct dns_lookup *lookup = OWNER_OF(link, struct dns_lookup, link);
        copy_answer(lookup, answer);
        if (lookup->wake)
            reactor_schedule(resolver->reactor, lookup->wake);
    }
}

static void give_up(struct task *task) {
    struct query *query = OWNER_OF(task, struct query, give_up);
    query->given_up = true;
    publish(query, &(struct dns_answer){.status = DNS_TIMED_OUT});
}

static void on_answer(struct dns_question *question, const struct dns_answer *answer) {
    struct query *query = OWNER_OF(question, struct query, question);
    /* Late addresses still help whoever asks next; a late failure could hide a newer success. */
    if (!query->given_up || answer->status == DNS_FOUND)
        publish(query, answer);
    table_remove(&query->resolver->queries, &query->item);
    timer_stop(&query->deadline);
    task_cancel(&query->give_up);
    free(query);
}

static struct query *find_query(const struct dns_resolver *resolver, struct span key) {
    struct table_item *latest = table_find(&resolver->queries, key);
    struct query *query = latest ? OWNER_OF(latest, struct query, item) : NULL;
    return query && !query->given_up && query->generation == resolver->generation ? query : NULL;
}

static void start_query(struct dns_resolver *resolver, struct dns_lookup *lookup, struct span key,
                        int family) {
    struct query *query =
        resolver->queries.count < QUERY_LIMIT ? calloc(1, sizeof *query + key.length + 1) : NULL;
    if (!query) {
        lookup->status = DNS_OVERLOADED;
        return;
    }
    query->question.answered = on_answer;
    query->resolver = resolver;
    query->generation = resolver->generation;
    query->give_up.run = give_up;
    char *cursor = query->key;
    table_add(&resolver->queries, &query->item, span_place(key, &cursor));
    list_init(&query->waiters);
    list_append(&query->waiters, &lookup->link);
    timer_init(&query->deadline, resolver->reactor, &query->give_up);
    timer_start(&query->deadline, resolver->options.timeout);

    /* The name is the caller's copy, since an answer inside the call frees the query. */
    struct span name = span_skip(key, 1);
    dns_channel_ask(channel_for(resolver, name), &query->question, name.data, family);
}

/* c-ares gives backslashes a meaning, and would read 127.0.0.010 as an address. */
static bool is_host_name(struct span name) {
    bool numeric = true;
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (ascii_is_letter(c) || c == '-' || c == '_')
            numeric = false;
        else if (!ascii_is_digit(c) && c != '.')
            return false;
    }
    return !numeric && name.length <= NAME_LIMIT;
}

void dns_lookup_start(struct dns_resolver *resolver, struct dns_lookup *lookup, struct span name,
                      int family, struct task *wake) {
    assert(reactor_is_mine(resolver->reactor));
    *lookup = (struct dns_lookup){.status = DNS_PENDING};
    if (!is_host_name(name)) {
        lookup->status = DNS_NO_SUCH_NAME;
        return;
    }
    char bytes[KEY_SIZE] = {(char)family};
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

bool dns_resolver_configure(struct dns_resolver *resolver, const struct dns_options *options) {
    free_drained_channels(resolver);
    if (resolver->draining_count + NAME_KINDS > DRAINING_LIMIT) {
        log_error("cannot change the DNS settings while so many earlier lookups are unanswered");
        return false;
    }
    struct address *servers = calloc(options->server_count + 1, sizeof *servers);
    if (!servers) {
        log_error("cannot set up name lookups: out of memory");
        return false;
    }
    struct dns_channel *dotted = dns_channel_new(resolver->reactor, options, false);
    struct dns_channel *single = dotted ? dns_channel_new(resolver->reactor, options, true) : NULL;
    if (!single) {
        dns_channel_free(dotted);
        free(servers);
        return false;
    }
    for (size_t i = 0; i < options->server_count; i++)
        servers[i] = options->servers[i];
    free(resolver->servers);
    resolver->options = *options;
    resolver->options.servers = resolver->servers = servers;
    resolver->generation++;
    replace_channel(resolver, DOTTED_NAME, dotted);
    replace_channel(resolver, SINGLE_LABEL, single);
    dns_cache_clear(&resolver->cache);
    return true;
}

struct dns_resolver *dns_resolver_new(struct reactor *reactor, const struct dns_options *options) {
    struct dns_resolver *resolver = calloc(1, sizeof *resolver);
    if (resolver && dns_cache_init(&resolver->cache) &&
        table_init(&resolver->queries, QUERY_LIMIT)) {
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
    for (size_t kind = 0; kind < NAME_KINDS; kind++)
        dns_channel_free(resolver->channels[kind]);
    for (size_t i = 0; i < resolver->draining_count; i++)
        dns_channel_free(resolver->draining[i]);
    table_free(&resolver->queries);
    dns_cache_free(&resolver->cache);
    free(resolver->servers);
    free(resolver);
}
