/* One c-ares channel, driven by a reactor. For that reactor's thread. */
#ifndef DNS_CHANNEL_H
#define DNS_CHANNEL_H

#include "core/reactor.h"
#include "dns/answer.h"

/* Once for the process, before any thread starts and after all have ended. */
bool dns_library_init(void);
void dns_library_free(void);

struct dns_options {
    const struct address *servers; /* with ports; none means the system's */
    size_t server_count;
    int64_t timeout; /* for a whole lookup, retries included */
};

struct dns_channel;

/* Lives in the asker's memory until `answered` is called, which may free it. That happens exactly
 * once, perhaps inside dns_channel_ask or dns_channel_free, and must not call into the channel. */
struct dns_question {
    void (*answered)(struct dns_question *question, const struct dns_answer *answer);
    struct dns_channel *channel;
};

/* Reads the system's resolver configuration, of which the search list applies only with `search`.
 * Logs why, and returns NULL, if it fails. */
struct dns_channel *dns_channel_new(struct reactor *reactor, const struct dns_options *options,
                                    bool search);
/* Questions still open end with DNS_SERVER_FAILED. Accepts NULL. */
void dns_channel_free(struct dns_channel *channel);

void dns_channel_ask(struct dns_channel *channel, struct dns_question *question, const char *name,
                     int family);

bool dns_channel_is_idle(const struct dns_channel *channel);
/* Whether it is time for a new one: c-ares reads resolv.conf only once, and keeps one source port
 * for as long as questions overlap, which makes answers easier to forge. */
bool dns_channel_is_worn(const struct dns_channel *channel);

#endif
