#include "core/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

bool mailbox_init(struct mailbox *mailbox) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&mailbox->letters);
    mailbox->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return mailbox->bell >= 0;
}

void mailbox_free(struct mailbox *mailbox) {
    if (mailbox->bell >= 0)
        close(mailbox->bell);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter, bool ring) {
    pthread_mutex_lock(&mailbox->lock);
    if (!link_is_listed(&letter->link)) {
        list_append(&mailbox->letters, &letter->link);
        mailbox->count++;
    }
    ring = ring && !mailbox->rung;
    mailbox->rung |= ring;
    pthread_mutex_unlock(&mailbox->lock);
    if (ring)
        eventfd_write(mailbox->bell, 1);
}

void mailbox_withdraw(struct mailbox *mailbox, struct letter *letter) {
    pthread_mutex_lock(&mailbox->lock);
    if (link_is_listed(&letter->link)) {
        link_remove(&letter->link);
        mailbox->count--;
    }
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_deliver(struct mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    mailbox->rung = false;
    /* One at a time, since opening a letter may withdraw another. */
    for (size_t left = mailbox->count; left && mailbox->count; left--) {
        struct letter *letter = OWNER_OF(list_shift(&mailbox->letters), struct letter, link);
        mailbox->count--;
        pthread_mutex_unlock(&mailbox->lock);
        letter->open(letter);
        pthread_mutex_lock(&mailbox->lock);
    }
    pthread_mutex_unlock(&mailbox->lock);
}
