#include "proxy/accounting/top_hosts.h"

#include "core/hash.h"

#define NO_PLACE TOP_HOSTS_LIMIT

void top_hosts_init(struct top_hosts *hosts) {
    pthread_mutex_init(&hosts->lock, NULL);
}

/* An empty place if there is one, so that no figures are lost needlessly. */
static size_t find_vacancy(struct top_hosts *hosts, size_t first) {
    size_t vacancy = NO_PLACE;
    for (size_t place = first; place < first + TOP_HOSTS_WAYS; place++)
        if (!hosts->points[place] && (vacancy == NO_PLACE || !hosts->hashes[place]))
            vacancy = place;
    for (size_t place = first; vacancy == NO_PLACE && place < first + TOP_HOSTS_WAYS; place++)
        hosts->points[place]--;
    return vacancy;
}

static void hand_over(struct top_hosts *hosts, size_t place, struct span host, uint64_t hash) {
    host = span_first(host, TOP_HOSTS_NAME_SIZE - 1);
    pthread_mutex_lock(&hosts->lock);
    memcpy(hosts->names[place], host.data, host.length);
    hosts->names[place][host.length] = '\0';
    for (size_t i = 0; i < HOST_FIGURE_COUNT; i++)
        counter_set(&hosts->figures[place][i], 0);
    pthread_mutex_unlock(&hosts->lock);
    hosts->hashes[place] = hash;
}

static size_t find_place(struct top_hosts *hosts, struct span host) {
    uint64_t hash = hash_bytes(host);
    size_t first = hash % TOP_HOSTS_SETS * TOP_HOSTS_WAYS;
    for (size_t place = first; place < first + TOP_HOSTS_WAYS; place++)
        if (hosts->hashes[place] == hash)
            return place;
    size_t vacancy = find_vacancy(hosts, first);
    if (vacancy != NO_PLACE)
        hand_over(hosts, vacancy, host, hash);
    return vacancy;
}

void top_hosts_add(struct top_hosts *hosts, struct span host,
                   const uint64_t figures[HOST_FIGURE_COUNT]) {
    size_t place = find_place(hosts, host);
    if (place == NO_PLACE)
        return;
    hosts->points[place]++;
    for (size_t i = 0; i < HOST_FIGURE_COUNT; i++)
        counter_add(&hosts->figures[place][i], figures[i]);
}

size_t top_hosts_read(struct top_hosts *hosts, struct host_total totals[TOP_HOSTS_LIMIT]) {
    size_t count = 0;
    pthread_mutex_lock(&hosts->lock);
    for (size_t place = 0; place < TOP_HOSTS_LIMIT; place++) {
        if (!counter_get(&hosts->figures[place][HOST_REQUESTS]))
            continue;
        struct host_total *total = &totals[count++];
        memcpy(total->name, hosts->names[place], strlen(hosts->names[place]) + 1);
        for (size_t i = 0; i < HOST_FIGURE_COUNT; i++)
            total->figures[i] = counter_get(&hosts->figures[place][i]);
    }
    pthread_mutex_unlock(&hosts->lock);
    return count;
}
