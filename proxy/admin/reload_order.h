/* How the admin port asks the server above it for a reload, and what it is told. */
#ifndef PROXY_ADMIN_RELOAD_ORDER_H
#define PROXY_ADMIN_RELOAD_ORDER_H

#include "core/buffer.h"
#include "core/workers.h"

enum reload_outcome {
    RELOAD_DONE,
    RELOAD_WRONG,      /* the configuration is */
    RELOAD_IMPOSSIBLE, /* for now */
};

struct reload_report {
    enum reload_outcome outcome;
    struct buffer problems;      /* one a line; warnings, if it was done */
    struct buffer needs_restart; /* keys, with commas between */
};

static inline void reload_report_free(struct reload_report *report) {
    buffer_free(&report->problems);
    buffer_free(&report->needs_restart);
}

struct reloader;

struct reload_order {
    struct job job; /* the server completes it once the report is filled in */
    struct reload_report report;

    struct reloader *reloader; /* the rest is the server's */
    struct message request;
    struct link link;
};

#endif
