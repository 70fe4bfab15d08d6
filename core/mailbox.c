#include "core/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

bool mailbox_init(struct mailbox *mailbox) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&mailbox->messages);
    mailbox->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return mailbox->bell >= 0;
}

void mailbox_free(struct mailbox *mailbox) {
    if (mailbox->bell >= 0)
        close(mailbox->bell);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct message *message, bool ring) {
    pthread_mutex_lock(&mailbox->lock);
    if (!link_is_listed(&message->link)) {
        list_append(&mailbox->messages, &message->link);
        mailbox->count++;
    }
    ring = ring && !mailbox->rung;
    mailbox->rung |= ring;
    pthread_mutex_unlock(&mailbox->lock);
    if (ring)
        eventfd_write(mailbox->bell, 1);
}

void mailbox_withdraw(struct mailbox *mailbox, struct message *message) {
    pthread_mutex_lock(&mailbox->lock);
    if (link_is_listed(&message->link)) {
        link_remove(&message->link);
        mailbox->count--;
    }
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_deliver(struct mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    mailbox->rung = false;
    /* One at a time, since opening a message may withdraw another. */
    for (size_t left = mailbox->count; left && mailbox->count; left--) {
        struct message *message = OWNER_OF(list_shift(&mailbox->messages), struct message, link);
        mailbox->count--;
        pthread_mutex_unlock(&mailbox->lock);
        message->open(message);
        pthread_mutex_lock(&mailbox->lock);
    }
    pthread_mutex_unlock(&mailbox->lock);
}
