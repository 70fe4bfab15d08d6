#include "proxy/admin/purging.h"

#include <stdlib.h>

#include "proxy/admin/json.h"

static enum step resume(struct errand *errand) {
    const struct purge *purge = errand->state;
    if (purge->pending)
        return STEP_WAIT;
    if (purge->failed)
        return json_refuse(errand, 503,
                           "the disk is failing, so the purge may not outlast a restart");
    bool is_absent = errand->request->method == HTTP_PURGE && !purge->objects;
    return json_answer(errand, is_absent ? 404 : 200,
                       json_pack("{s:I,s:I}", "purged", (json_int_t)purge->objects, "bytes",
                                 (json_int_t)purge->bytes));
}

static void finish(struct errand *errand) {
    purge_cancel(errand->state);
    free(errand->state);
}

static enum step start(struct admin *admin, struct errand *errand, const struct selector *selector,
                       bool dry_run) {
    struct purge *purge = malloc(sizeof *purge);
    if (!purge || !purge_start(purge, admin->overview->cache->removals, selector, dry_run,
                               admin->desk->reactor, errand->wake)) {
        free(purge);
        return json_refuse(errand, 503, "too many purges are under way");
    }
    errand->state = purge;
    errand->resume = resume;
    errand->finish = finish;
    return STEP_WAIT;
}

enum step purging_by_query(struct admin *admin, struct errand *errand, struct query *query) {
    struct selector selector;
    bool dry_run;
    if (!query_selector(query, errand, true, &selector) ||
        !query_flag(query, errand, PARAMETER_DRY_RUN, &dry_run))
        return STEP_DONE;
    return start(admin, errand, &selector, dry_run);
}

enum step purging_by_method(struct admin *admin, struct errand *errand) {
    if (!errand->url)
        return json_refuse(errand, 400, "PURGE takes a whole URL, such as http://example.com/page");
    return start(admin, errand, &(struct selector){SELECT_URL, errand->url->text}, false);
}
