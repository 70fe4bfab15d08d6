#include "cache/reason.h"

static const struct {
    const char *name, *explanation;
} reasons[REASON_COUNT] = {{"", ""},
#define X(id, name, explanation) {name, explanation},
                           REASONS(X)
#undef X
};

const char *reason_name(enum reason reason) {
    return reasons[reason].name;
}

const char *reason_explanation(enum reason reason) {
    return reasons[reason].explanation;
}
