/* A c-ares channel to one name server, driven by a reactor. It sends each question once, exactly as
 * it is given, and listens for the whole timeout. For that reactor's thread. */
#ifndef DNS_CHANNEL_H
#define DNS_CHANNEL_H

#include <net/if.h>

#include "core/reactor.h"
#include "dns/answer.h"

struct dns_server {
    struct address address; /* with its port */
    char zone[IF_NAMESIZE]; /* the interface of a link-local address, or "" */
};

struct dns_channel;

/* Lives in the asker's memory until `answered` is called, which may free it. That happens exactly
 * once, perhaps inside dns_channel_ask or dns_channel_free, and must not call into the channel. */
struct dns_question {
    void (*answered)(struct dns_question *question, const struct dns_answer *answer);
    struct dns_channel *channel;
};

/* Logs why, and returns NULL, if it fails. */
struct dns_channel *dns_channel_new(struct reactor *reactor, const struct dns_server *server,
                                    int64_t timeout);
/* Questions still open end with DNS_SERVER_FAILED. Accepts NULL. */
void dns_channel_free(struct dns_channel *channel);

/* A question without an answer ends at the latest when the channel's last one has timed out. */
void dns_channel_ask(struct dns_channel *channel, struct dns_question *question, const char *name,
                     int family);

bool dns_channel_is_idle(const struct dns_channel *channel);
/* Whether it is time for a new one: c-ares keeps one source port for as long as questions overlap,
 * which makes answers easier to forge. */
bool dns_channel_is_worn(const struct dns_channel *channel);

#endif
