#include "proxy/accounting/access_log.h"

#include "core/clock.h"

#define BATCH_SIZE (64 * KIB)
#define BATCH_DELAY 50

static void flush(struct task *task) {
    struct access_log *log = OWNER_OF(task, struct access_log, flush);
    if (log->lines.failed)
        logger_count_dropped(log->line_count);
    else if (log->line_count)
        logger_write(log->logger, buffer_span(&log->lines));
    if (log->event_count)
        broadcast_publish(log->broadcast, &log->events, log->event_count);
    buffer_clear(&log->lines);
    buffer_clear(&log->events);
    log->line_count = log->event_count = 0;
}

void access_log_init(struct access_log *log, struct reactor *reactor, struct broadcast *broadcast) {
    *log = (struct access_log){.broadcast = broadcast, .flush.run = flush};
    timer_init(&log->timer, reactor, &log->flush);
}

void access_log_redirect(struct access_log *log, struct logger *logger, enum log_format format) {
    flush(&log->flush);
    log->logger = logger;
    log->format = format;
}

void access_log_free(struct access_log *log) {
    flush(&log->flush);
    timer_stop(&log->timer);
    task_cancel(&log->flush);
    buffer_free(&log->lines);
    buffer_free(&log->events);
}

void access_log_write(struct access_log *log, const struct record *record) {
    log_time_set(&log->time, clock_wall());
    if (log->logger) {
        log_line_write(&log->lines, log->format, record, &log->time);
        log->line_count++;
    }
    if (broadcast_is_heard(log->broadcast)) {
        buffer_add(&log->events, SPAN("data: "));
        log_line_write(&log->events, LOG_FORMAT_JSON, record, &log->time);
        buffer_add_byte(&log->events, '\n');
        log->event_count++;
    }
    if (MAX(buffer_length(&log->lines), buffer_length(&log->events)) >= BATCH_SIZE)
        flush(&log->flush);
    else if (!timer_is_running(&log->timer))
        timer_start(&log->timer, BATCH_DELAY);
}
