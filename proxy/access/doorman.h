/* Deciding logins. One that was checked lately is answered from memory, with no lock. Any other
 * waits for a worker, and identical ones share one check, whichever reactors they are on. */
#ifndef PROXY_ACCESS_DOORMAN_H
#define PROXY_ACCESS_DOORMAN_H

#include "conf/user_list.h"
#include "core/address.h"
#include "core/chore.h"
#include "proxy/access/credentials.h"

/* The verdicts, the running checks and the count of wrong guesses. It belongs to no configuration,
 * so a reload forgets none of them. It must outlast the workers and every attempt. */
struct verifier;

/* NULL if memory ran out. */
struct verifier *verifier_new(void);
/* Accepts NULL. */
void verifier_free(struct verifier *verifier);

/* One configuration's part. */
struct doorman {
    const struct user_list *users;
    struct verifier *verifier;
};

enum doorman_verdict {
    DOORMAN_ADMITS,
    DOORMAN_REFUSES,
    DOORMAN_THROTTLES, /* whatever the password, or the answer would let guessing go on */
    DOORMAN_UNSURE,    /* the workers are too busy, or memory ran out */
};

/* One attempt to log in. It belongs to one reactor, and refers to no configuration. */
struct login_attempt {
    /* Set by the caller, who zeroes the rest. */
    struct chore chore; /* only its `destroy` */
    struct credentials credentials;
    struct address client;
    bool is_guess; /* false if the credentials were accepted earlier */

    enum doorman_verdict verdict; /* not to be read while the chore is running */

    struct verifier *verifier;
    struct check *check; /* the one that it waits for; this and `link` are under verifier's lock */
    struct link link;
};

/* Gives the verdict at once, or else leaves the chore running and schedules `wake` when it is in.
 * `now` is steady. */
void doorman_ask(const struct doorman *doorman, struct login_attempt *attempt,
                 struct workers *workers, struct reactor *reactor, struct task *wake, int64_t now);
/* Destroys the attempt, now or when its verdict arrives. */
void doorman_drop(struct login_attempt *attempt);

#endif
