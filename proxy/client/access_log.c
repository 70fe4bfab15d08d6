#include "proxy/client/access_log.h"

#include "core/clock.h"
#include "http/escape.h"

#define BATCH_SIZE (32 * KIB)
#define BATCH_DELAY 50

static void flush(struct task *task) {
    struct access_log *log = OWNER_OF(task, struct access_log, flush);
    if (buffer_length(&log->lines) && !log->lines.failed)
        logger_write(log->logger, buffer_span(&log->lines));
    buffer_clear(&log->lines);
}

void access_log_init(struct access_log *log, struct reactor *reactor, struct logger *logger) {
    *log = (struct access_log){.logger = logger, .flush.run = flush};
    timer_init(&log->timer, reactor, &log->flush);
}

void access_log_free(struct access_log *log) {
    flush(&log->flush);
    timer_stop(&log->timer);
    task_cancel(&log->flush);
    buffer_free(&log->lines);
}

static void add_word(struct buffer *out, struct span text) {
    buffer_add_byte(out, ' ');
    escape_percent(out, text.length ? text : SPAN("-"), SPAN(" "));
}

/* A query often holds a token. The question mark stays, as in Squid. */
static struct span without_query(struct span url) {
    struct span rest = url;
    return span_first(url, span_cut(&rest, '?').length + 1);
}

static void add_result(struct buffer *out, const struct record *record) {
    static const char *const names[] = {
#define X(id) #id,
        RESULTS(X)
#undef X
    };
    buffer_add_byte(out, ' ');
    buffer_add_text(out, names[record->result]);
    if (record->is_cut_short)
        buffer_add_text(out, failure_is_timeout(record->failure) ? "_TIMEDOUT" : "_ABORTED");
    buffer_add_byte(out, '/');
    buffer_add_padded(out, (uint64_t)record->status, 3, '0');
}

static void add_squid_line(struct buffer *out, const struct record *record) {
    char address[ADDRESS_TEXT_SIZE];
    uint64_t wall = (uint64_t)clock_wall();
    buffer_add_number(out, wall / SECOND);
    buffer_add_byte(out, '.');
    buffer_add_padded(out, wall % SECOND, 3, '0');
    buffer_add_byte(out, ' ');
    buffer_add_padded(out, (uint64_t)record->elapsed, 6, ' ');
    buffer_add_byte(out, ' ');
    buffer_add_text(out, address_format(record->client, address));
    add_result(out, record);
    buffer_add_byte(out, ' ');
    buffer_add_number(out, record->bytes);
    add_word(out, record->request ? record->request->method_name : SPAN(""));
    add_word(out, record->url.length ? without_query(record->url) : SPAN("error:invalid-request"));
    buffer_add_text(out, record->peer->family ? " - HIER_DIRECT/" : " - HIER_NONE/");
    buffer_add_text(out, address_format(record->peer, address));
    add_word(out, record->content_type);
    buffer_add_byte(out, '\n');
}

void access_log_write(struct access_log *log, const struct record *record) {
    if (!log->logger)
        return;
    add_squid_line(&log->lines, record);
    if (buffer_length(&log->lines) >= BATCH_SIZE)
        flush(&log->flush);
    else if (!timer_is_running(&log->timer))
        timer_start(&log->timer, BATCH_DELAY);
}
