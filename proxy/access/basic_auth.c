#include "proxy/access/basic_auth.h"

#include <stdlib.h>

#include "proxy/access/throttle.h"
#include "proxy/access/verdict_cache.h"

#define BUCKET_COUNT 256

struct verifier {
    struct verdict_cache verdicts;
    struct throttle throttle;
    /* Guards the buckets and each check's attempts. Only the workers' queue is locked under it. The
     * limit of that queue bounds the checks, and the limit of connections bounds the attempts. */
    pthread_mutex_t lock;
    struct list buckets[BUCKET_COUNT];
};

/* One password on its way through a worker. It has its own copy of the hash, and so holds no
 * configuration. */
struct check {
    struct job job;
    struct link link; /* in its bucket, for as long as it may be joined */
    struct list attempts;
    struct verifier *verifier;
    struct verdict_key key;
    struct credentials credentials;
    struct address guesser; /* who pays if it is wrong; of no family if nobody does */
    bool is_known;          /* false if the hash is a stand-in's */
    enum password_scheme scheme;
    char hash[USER_HASH_LIMIT + 1]; /* empty if the file has no users */
};

struct verifier *verifier_new(void) {
    struct verifier *verifier = calloc(1, sizeof *verifier);
    if (!verifier)
        return NULL;
    pthread_mutex_init(&verifier->lock, NULL);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        list_init(&verifier->buckets[i]);
    if (verdict_cache_init(&verifier->verdicts))
        return verifier;
    verifier_free(verifier);
    return NULL;
}

void verifier_free(struct verifier *verifier) {
    if (!verifier)
        return;
    verdict_cache_free(&verifier->verdicts);
    pthread_mutex_destroy(&verifier->lock);
    free(verifier);
}

static enum login_verdict verdict_for(enum password_verdict password) {
    if (password == PASSWORD_UNCHECKED)
        return LOGIN_UNCHECKED;
    return password == PASSWORD_RIGHT ? LOGIN_ACCEPTED : LOGIN_REFUSED;
}

static bool is_throttled(const struct login_attempt *attempt, int64_t now) {
    return attempt->is_guess &&
           throttle_holds_back(&attempt->verifier->throttle, &attempt->client, now);
}

static void free_check(struct check *check) {
    explicit_bzero(&check->credentials, sizeof check->credentials);
    free(check);
}

/* Under the lock. */
static void decide(struct login_attempt *attempt, enum login_verdict verdict,
                   struct list *decided) {
    attempt->verdict = verdict;
    attempt->check = NULL;
    link_remove(&attempt->link);
    list_append(decided, &attempt->link);
}

static void wake_all(struct list *decided) {
    for (struct link *link; (link = list_shift(decided));)
        job_complete(&OWNER_OF(link, struct login_attempt, link)->job);
}

/* Under the lock. */
static struct address first_guesser(const struct check *check) {
    LIST_EACH (link, &check->attempts) {
        const struct login_attempt *attempt = OWNER_OF(link, struct login_attempt, link);
        if (attempt->is_guess)
            return attempt->client;
    }
    return (struct address){0};
}

/* A client may have used up its guesses while this one was queued. False if nobody is left to want
 * the check, which can then no longer be joined. */
static bool turn_away_guessers(struct check *check, int64_t now) {
    struct list decided;
    list_init(&decided);
    pthread_mutex_lock(&check->verifier->lock);
    LIST_EACH (link, &check->attempts) {
        struct login_attempt *attempt = OWNER_OF(link, struct login_attempt, link);
        if (is_throttled(attempt, now))
            decide(attempt, LOGIN_THROTTLED, &decided);
    }
    bool is_wanted = !list_is_empty(&check->attempts);
    if (is_wanted)
        check->guesser = first_guesser(check);
    else
        link_remove(&check->link);
    pthread_mutex_unlock(&check->verifier->lock);
    wake_all(&decided);
    return is_wanted;
}

/* A client that repeats a wrong password, as a program with an old one does, is not guessing, and
 * costs its neighbours behind the same address nothing. */
static enum password_verdict examine(const struct check *check, int64_t now) {
    struct verifier *verifier = check->verifier;
    enum password_verdict verdict = verdict_cache_find(&verifier->verdicts, &check->key);
    if (verdict != PASSWORD_UNCHECKED)
        return verdict;
    struct user user = {.hash = check->hash, .scheme = check->scheme};
    verdict = check->hash[0] ? password_check(&user, credentials_password(&check->credentials))
                             : PASSWORD_WRONG;
    if (verdict == PASSWORD_UNCHECKED)
        return verdict;
    bool is_right = check->is_known && verdict == PASSWORD_RIGHT;
    if (!is_right && check->guesser.family)
        throttle_charge(&verifier->throttle, &check->guesser, now);
    verdict_cache_add(&verifier->verdicts, &check->key, is_right);
    return is_right ? PASSWORD_RIGHT : PASSWORD_WRONG;
}

static void announce(struct check *check, enum login_verdict verdict) {
    struct list decided;
    list_init(&decided);
    pthread_mutex_lock(&check->verifier->lock);
    link_remove(&check->link);
    LIST_EACH (link, &check->attempts) {
        decide(OWNER_OF(link, struct login_attempt, link), verdict, &decided);
    }
    pthread_mutex_unlock(&check->verifier->lock);
    wake_all(&decided);
}

static void run_check(struct job *job) {
    struct check *check = OWNER_OF(job, struct check, job);
    int64_t now = clock_steady();
    if (turn_away_guessers(check, now))
        announce(check, verdict_for(examine(check, now)));
    free_check(check);
}

/* An unknown name takes as long as a known one, so the time gives no name away. */
static struct check *new_check(const struct basic_auth *basic_auth,
                               const struct credentials *credentials,
                               const struct verdict_key *key) {
    struct check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    struct span name = credentials_name(credentials);
    const struct user *user = user_list_find(basic_auth->users, name);
    const struct user *tried = user ? user : user_list_stand_in(basic_auth->users, name);
    *check = (struct check){.job.work = run_check,
                            .verifier = basic_auth->verifier,
                            .key = *key,
                            .credentials = *credentials,
                            .is_known = user != NULL};
    list_init(&check->attempts);
    if (tried) {
        check->scheme = tried->scheme;
        memcpy(check->hash, tried->hash, strlen(tried->hash));
    }
    return check;
}

/* Under the lock. NULL if the workers are too busy, or memory ran out. */
static struct check *find_or_start_check(const struct basic_auth *basic_auth,
                                         const struct credentials *credentials,
                                         const struct verdict_key *key, struct workers *workers) {
    struct list *bucket = &basic_auth->verifier->buckets[key->tag % BUCKET_COUNT];
    LIST_EACH (link, bucket) {
        struct check *check = OWNER_OF(link, struct check, link);
        if (memcmp(&check->key, key, sizeof *key) == 0)
            return check;
    }
    struct check *check = new_check(basic_auth, credentials, key);
    if (!check)
        return NULL;
    if (!workers_submit(workers, &check->job)) {
        free_check(check);
        return NULL;
    }
    list_append(bucket, &check->link);
    return check;
}

void basic_auth_check(const struct basic_auth *basic_auth, struct login_attempt *attempt,
                      struct workers *workers, struct reactor *reactor, struct task *wake,
                      int64_t now) {
    struct verifier *verifier = attempt->verifier = basic_auth->verifier;
    const struct credentials *credentials = &attempt->credentials;
    if (is_throttled(attempt, now)) {
        attempt->verdict = LOGIN_THROTTLED;
        return;
    }
    const struct user *user = user_list_find(basic_auth->users, credentials_name(credentials));
    struct verdict_key key;
    bool has_key = verdict_cache_key(&verifier->verdicts, credentials, user, now, &key);
    attempt->verdict =
        has_key ? verdict_for(verdict_cache_find(&verifier->verdicts, &key)) : LOGIN_UNCHECKED;
    if (!has_key || attempt->verdict != LOGIN_UNCHECKED)
        return;

    pthread_mutex_lock(&verifier->lock);
    attempt->check = find_or_start_check(basic_auth, credentials, &key, workers);
    if (attempt->check) {
        job_await(&attempt->job, reactor, wake);
        list_append(&attempt->check->attempts, &attempt->link);
    }
    pthread_mutex_unlock(&verifier->lock);
}

/* One that still waits leaves its check at once, so that those who hang up cannot pile up there. */
void basic_auth_drop(struct login_attempt *attempt) {
    if (attempt->job.is_running) {
        pthread_mutex_lock(&attempt->verifier->lock);
        bool was_waiting = attempt->check != NULL;
        if (was_waiting)
            link_remove(&attempt->link);
        pthread_mutex_unlock(&attempt->verifier->lock);
        if (was_waiting)
            job_complete(&attempt->job);
    }
    job_drop(&attempt->job);
}
