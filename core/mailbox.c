#include "core/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

bool mailbox_init(struct mailbox *mailbox) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&mailbox->messages);
    mailbox->event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return mailbox->event_fd >= 0;
}

void mailbox_free(struct mailbox *mailbox) {
    if (mailbox->event_fd >= 0)
        close(mailbox->event_fd);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct message *message, bool signals) {
    pthread_mutex_lock(&mailbox->lock);
    if (!link_is_listed(&message->link)) {
        list_append(&mailbox->messages, &message->link);
        mailbox->count++;
    }
    signals = signals && !mailbox->is_signalled;
    mailbox->is_signalled |= signals;
    pthread_mutex_unlock(&mailbox->lock);
    if (signals)
        eventfd_write(mailbox->event_fd, 1);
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
    mailbox->is_signalled = false;
    /* One at a time, since opening a message may withdraw another. */
    for (size_t left = mailbox->count; left && mailbox->count; left--) {
        struct message *message = OWNER_OF(list_shift(&mailbox->messages), struct message, link);
        mailbox->count--;
        pthread_mutex_unlock(&mailbox->lock);
        message->handle(message);
        pthread_mutex_lock(&mailbox->lock);
    }
    pthread_mutex_unlock(&mailbox->lock);
}
