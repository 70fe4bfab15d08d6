/* Deciding logins. One that was checked lately is answered from memory, with no lock. Any other
 * waits for a worker, and identical ones share one check, whichever reactors they are on. */
#ifndef PROXY_ACCESS_BASIC_AUTH_H
#define PROXY_ACCESS_BASIC_AUTH_H

#include "conf/user_list.h"
#include "core/address.h"
#include "core/workers.h"
#include "proxy/access/credentials.h"

/* The verdicts, the running checks and the count of wrong guesses. It belongs to no configuration,
 * so a reload forgets none of them. It must outlast the workers and every attempt. */
struct verifier;

/* NULL if memory ran out. */
struct verifier *verifier_new(void);
/* Accepts NULL. */
void verifier_free(struct verifier *verifier);

/* One configuration's part. */
struct basic_auth {
    const struct user_list *users;
    struct verifier *verifier;
};

enum login_verdict {
    LOGIN_ACCEPTED,
    LOGIN_REFUSED,
    LOGIN_THROTTLED, /* whatever the password, or the answer would let guessing go on */
    LOGIN_UNCHECKED, /* the workers are too busy, or memory ran out */
};

/* One attempt to log in. It belongs to one reactor, and refers to no configuration. */
struct login_attempt {
    /* Set by the caller, who zeroes the rest. */
    struct job job; /* only its `destroy` */
    struct credentials credentials;
    struct address client;
    bool is_guess; /* false if the credentials were accepted earlier */

    enum login_verdict verdict; /* not to be read while the job is running */

    struct verifier *verifier;
    struct check *check; /* the one that it waits for; this and `link` are under verifier's lock */
    struct link link;
};

/* Gives the verdict at once, or else leaves the job running and schedules `wake` when it is in.
 * `now` is steady. */
void basic_auth_check(const struct basic_auth *basic_auth, struct login_attempt *attempt,
                      struct workers *workers, struct reactor *reactor, struct task *wake,
                      int64_t now);
/* Destroys the attempt, now or when its verdict arrives. */
void basic_auth_drop(struct login_attempt *attempt);

#endif
