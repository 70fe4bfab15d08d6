#include "proxy/admin/reloading.h"

#include <stdlib.h>

#include "proxy/admin/json.h"

/* It belongs to the server until it comes back, and then to the errand, if that is still there. */
struct petition {
    struct reload_order order;
    struct task *wake; /* NULL once the errand has gone */
    bool is_back;
};

static void free_petition(struct petition *petition) {
    reload_report_free(&petition->order.report);
    free(petition);
}

static void on_back(struct letter *letter) {
    struct petition *petition = OWNER_OF(letter, struct petition, order.answer);
    petition->is_back = true;
    if (petition->wake)
        reactor_schedule(petition->order.reactor, petition->wake);
    else
        free_petition(petition);
}

static json_t *split(const struct buffer *text, char separator) {
    json_t *parts = text->failed ? NULL : json_array();
    for (struct span rest = buffer_span(text); parts && rest.length;) {
        if (json_array_append_new(parts, json_from_bytes(span_trim(span_cut(&rest, separator))))) {
            json_decref(parts);
            return NULL;
        }
    }
    return parts;
}

static enum step resume(struct errand *errand) {
    const struct petition *petition = errand->state;
    const struct reload_report *report = &petition->order.report;
    if (!petition->is_back)
        return STEP_WAIT;
    if (report->outcome == RELOAD_DONE)
        return json_answer(errand, 200,
                           json_pack("{s:b,s:o,s:o}", "reloaded", true, "needs_restart",
                                     split(&report->needs_restart, ','), "warnings",
                                     split(&report->problems, '\n')));
    struct span problems = buffer_span(&report->problems);
    problems.length -= span_ends_with(problems, SPAN("\n"));
    return json_refuse(errand, report->outcome == RELOAD_WRONG ? 400 : 503,
                       "nothing was changed: %.*s", SPAN_ARGS(problems));
}

static void finish(struct errand *errand) {
    struct petition *petition = errand->state;
    petition->wake = NULL;
    if (petition->is_back)
        free_petition(petition);
}

enum step reloading_serve(struct admin *admin, struct errand *errand, struct query *query) {
    (void)query;
    struct petition *petition = malloc(sizeof *petition);
    if (!petition)
        return json_answer(errand, 503, NULL);
    *petition = (struct petition){
        .order = {.reactor = admin->desk->reactor, .answer.open = on_back}, .wake = errand->wake};
    admin->overview->order_reload(admin->overview->reloader, &petition->order);
    errand->state = petition;
    errand->resume = resume;
    errand->finish = finish;
    return STEP_WAIT;
}
