/* How other threads reach a reactor. Messages are embedded in what they are about, so posting
 * cannot fail, and a mailbox is bounded by the number of those things. */
#ifndef CORE_MAILBOX_H
#define CORE_MAILBOX_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/list.h"

struct message {
    struct link link;
    void (*handle)(
        struct message *message); /* runs on the receiving thread; may free the message */
};

struct mailbox {
    pthread_mutex_t lock; /* guards `messages` and their links; nothing is locked under it */
    struct list messages;
    atomic_size_t count;
    bool is_signalled; /* since the last delivery began */
    int event_fd;      /* readable once a message waits */
};

bool mailbox_init(struct mailbox *mailbox);
void mailbox_free(struct mailbox *mailbox);

/* Any thread. A message that is already waiting stays where it is. The owner, which looks before it
 * sleeps, need not be signalled. */
void mailbox_post(struct mailbox *mailbox, struct message *message, bool signals);

/* Any thread. It is too late for a message that the owner has begun to handle. */
void mailbox_withdraw(struct mailbox *mailbox, struct message *message);

/* For the owner. Handles the messages that were waiting when it was called. */
void mailbox_deliver(struct mailbox *mailbox);

static inline bool mailbox_has_messages(const struct mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->count, memory_order_relaxed) > 0;
}

#endif
