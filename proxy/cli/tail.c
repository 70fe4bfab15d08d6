#include "proxy/cli/tail.h"

#include <stdio.h>

#include "core/log.h"
#include "proxy/cli/admin_client.h"
#include "proxy/cli/report.h"

static bool print_line(void *context, struct span line) {
    const struct invocation *invocation = context;
    if (!span_equal(span_cut(&line, ':'), SPAN("data")))
        return true;
    json_t *event = json_loadb(line.data, line.length, 0, NULL);
    const json_t *dropped = json_object_get(event, "dropped");
    if (dropped)
        log_warning("%.0f requests are left out, as they came faster than they were read",
                    json_number_value(dropped));
    else if (event && invocation->options[OPTION_JSON])
        report_json_line(event);
    else if (event)
        report_event(event);
    json_decref(event);
    return fflush(stdout) == 0;
}

enum exit_status tail_run(const struct invocation *invocation) {
    struct admin_client client;
    enum exit_status status =
        admin_client_init(&client, invocation)
            ? admin_client_follow(&client, "/api/events", print_line, (void *)invocation)
            : EXIT_MISUSED;
    admin_client_free(&client);
    return status;
}
