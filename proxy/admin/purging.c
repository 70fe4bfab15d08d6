#include "proxy/admin/purging.h"

#include <stdlib.h>

#include "proxy/admin/json.h"

static enum step resume(struct local_request *local) {
    const struct purge *purge = local->state;
    if (purge->pending)
        return STEP_WAIT;
    if (purge->failed)
        return json_refuse(local, 503,
                           purge->is_dry_run
                               ? "the cache cannot be read"
                               : "the disk is failing, so the purge may not outlast a restart");
    bool is_absent = local->request->method == HTTP_PURGE && !purge->objects;
    return json_answer(local, is_absent ? 404 : 200,
                       json_pack("{s:I,s:I}", "purged", (json_int_t)purge->objects, "bytes",
                                 (json_int_t)purge->bytes));
}

static void finish(struct local_request *local) {
    purge_cancel(local->state);
    free(local->state);
}

static enum step start(struct admin *admin, struct local_request *local,
                       const struct selector *selector, bool dry_run) {
    struct purge *purge = malloc(sizeof *purge);
    if (!purge || !purge_start(purge, admin->cache->removals, selector, dry_run, local->reactor,
                               local->wake)) {
        free(purge);
        return json_refuse(local, 503, "too many purges are under way");
    }
    local->state = purge;
    local->resume = resume;
    local->finish = finish;
    return STEP_WAIT;
}

enum step purging_by_query(struct admin *admin, struct local_request *local, struct query *query) {
    struct selector selector;
    bool dry_run;
    if (!query_selector(query, local, true, &selector) ||
        !query_flag(query, local, PARAMETER_DRY_RUN, &dry_run))
        return STEP_DONE;
    return start(admin, local, &selector, dry_run);
}

enum step purging_by_method(struct admin *admin, struct local_request *local) {
    if (!local->url)
        return json_refuse(local, 400, "PURGE takes a whole URL, such as http://example.com/page");
    return start(admin, local, &(struct selector){SELECT_URL, local->url->text}, false);
}
