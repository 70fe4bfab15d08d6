#include "dns/system_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/thread.h"
#include "dns/hosts.h"

#define CHECK_INTERVAL SECOND
#define HOSTS_SIZE_LIMIT (64 * MIB)
#define CONF_SIZE_LIMIT (64 * KIB)
#define READ_SIZE (64 * KIB)

struct watched_file {
    const char *path;
    size_t size_limit;
    bool (*adopt)(struct span text); /* false if memory ran out */
    struct stat seen;                /* zeroed if it was missing */
    bool is_current;
    int error; /* of the last reading, so that it is logged once */
};

/* Guards the files and is_stopping, and is held while reading. Taken before content_lock. */
static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stop_signal = PTHREAD_COND_INITIALIZER;
static struct watched_file hosts_file, conf_file;
static bool is_stopping, is_running;
static pthread_t watcher;

/* Guards what follows. Reactors take it, so nothing is read, parsed or freed under it. */
static pthread_mutex_t content_lock = PTHREAD_MUTEX_INITIALIZER;
static struct hosts current_hosts;
static struct resolv_conf current_conf;
static atomic_uint conf_version; /* may be read without the lock */

static bool adopt_hosts(struct span text) {
    struct hosts hosts = {0};
    if (!hosts_parse(&hosts, text)) {
        hosts_free(&hosts);
        return false;
    }
    if (hosts.is_cut)
        log_warning("%s has more than %d names; the rest are ignored", hosts_file.path,
                    HOSTS_NAME_LIMIT);
    pthread_mutex_lock(&content_lock);
    struct hosts old = current_hosts;
    current_hosts = hosts;
    pthread_mutex_unlock(&content_lock);
    hosts_free(&old);
    return true;
}

static bool adopt_conf(struct span text) {
    char host_name[HOST_NAME_MAX + 1];
    struct resolv_environment environment = {
        .host_name = gethostname(host_name, sizeof host_name) == 0 ? host_name : NULL,
        .localdomain = getenv("LOCALDOMAIN"),
        .res_options = getenv("RES_OPTIONS")};
    struct resolv_conf conf;
    resolv_conf_parse(&conf, text, &environment);
    if (conf.is_cut)
        log_warning("%s has more than %d name servers or %d search domains; the rest are ignored",
                    conf_file.path, DNS_SERVER_LIMIT, DNS_DOMAIN_LIMIT);
    pthread_mutex_lock(&content_lock);
    current_conf = conf;
    conf_version++;
    pthread_mutex_unlock(&content_lock);
    return true;
}

/* Stops once it has passed the limit. Returns 0 or an errno. */
static int read_file(const struct watched_file *file, struct buffer *text) {
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    int error = 0;
    for (ssize_t count = 1; count > 0 && buffer_length(text) <= file->size_limit;) {
        char *room = buffer_reserve(text, READ_SIZE);
        count = room ? read(fd, room, READ_SIZE) : -1;
        if (count < 0)
            error = room ? errno : ENOMEM;
        else
            buffer_commit(text, (size_t)count);
    }
    close(fd);
    return error;
}

/* Half a line could name another host. */
static struct span lines_within_limit(const struct watched_file *file, struct span text) {
    if (text.length <= file->size_limit)
        return text;
    log_warning("%s is larger than %zu KiB; the rest is ignored", file->path,
                (size_t)(file->size_limit / KIB));
    const char *end = memrchr(text.data, '\n', file->size_limit);
    return span_first(text, end ? (size_t)(end - text.data) : 0);
}

static bool is_unchanged(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* The status is taken first, so a change during the reading shows at the next look. */
static void refresh(struct watched_file *file) {
    struct stat status;
    if (stat(file->path, &status) != 0)
        status = (struct stat){0};
    if (file->is_current && is_unchanged(&status, &file->seen))
        return;
    struct buffer text = {0};
    int error = read_file(file, &text);
    if (!error && !file->adopt(lines_within_limit(file, buffer_span(&text))))
        error = ENOMEM;
    buffer_free(&text);
    if (error && error != file->error)
        log_warning("cannot read %s: %s", file->path, strerrordesc_np(error));
    file->seen = status;
    file->error = error;
    file->is_current = !error;
}

void dns_system_refresh(void) {
    pthread_mutex_lock(&files_lock);
    refresh(&conf_file);
    refresh(&hosts_file);
    pthread_mutex_unlock(&files_lock);
}

/* False once it is time to stop. */
static bool await_next_check(void) {
    int64_t deadline = clock_steady() + CHECK_INTERVAL;
    pthread_mutex_lock(&files_lock);
    while (!is_stopping && thread_wait_until(&stop_signal, &files_lock, deadline))
        continue;
    bool goes_on = !is_stopping;
    pthread_mutex_unlock(&files_lock);
    return goes_on;
}

static void *watch(void *unused) {
    while (await_next_check())
        dns_system_refresh();
    return unused;
}

bool dns_system_start(const char *hosts_path, const char *resolv_conf_path) {
    hosts_file = (struct watched_file){
        .path = hosts_path, .size_limit = HOSTS_SIZE_LIMIT, .adopt = adopt_hosts};
    conf_file = (struct watched_file){
        .path = resolv_conf_path, .size_limit = CONF_SIZE_LIMIT, .adopt = adopt_conf};
    is_stopping = false;
    adopt_conf(SPAN("")); /* the defaults, in case the file cannot be read */
    dns_system_refresh();
    is_running = hosts_file.error != ENOMEM && conf_file.error != ENOMEM &&
                 thread_start(&watcher, "dns files", watch, NULL);
    if (!is_running)
        hosts_free(&current_hosts);
    return is_running;
}

void dns_system_stop(void) {
    if (!is_running)
        return;
    pthread_mutex_lock(&files_lock);
    is_stopping = true;
    pthread_cond_signal(&stop_signal);
    pthread_mutex_unlock(&files_lock);
    pthread_join(watcher, NULL);
    is_running = false;
    hosts_free(&current_hosts);
}

bool dns_system_find_host(struct span name, int family, struct dns_answer *answer) {
    pthread_mutex_lock(&content_lock);
    bool is_listed = hosts_find(&current_hosts, name, family, answer);
    pthread_mutex_unlock(&content_lock);
    return is_listed;
}

void dns_system_update_conf(struct resolv_conf *conf, unsigned *version) {
    if (*version == conf_version)
        return;
    pthread_mutex_lock(&content_lock);
    *conf = current_conf;
    *version = conf_version;
    pthread_mutex_unlock(&content_lock);
}
