#include "conf/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

/* For one match, which runs on a reactor. */
#define STEP_LIMIT 2000000

struct pattern {
    pcre2_code *code;
    struct span text;
};

struct pattern *pattern_new(struct span text, struct buffer *problem) {
    int error = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset = 0;
    struct pattern *pattern = malloc(sizeof *pattern + text.length);
    if (pattern)
        pattern->code = pcre2_compile((PCRE2_SPTR)text.data, text.length, PCRE2_NEVER_UTF, &error,
                                      &offset, NULL);
    if (!pattern || !pattern->code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(error, message, sizeof message);
        buffer_printf(problem, "is not a regular expression: %s, at offset %zu", (char *)message,
                      offset);
        free(pattern);
        return NULL;
    }
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* failing that, it is interpreted */
    char *room = (char *)(pattern + 1);
    pattern->text = span_place(text, &room);
    return pattern;
}

void pattern_free(struct pattern *pattern) {
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

struct span pattern_text(const struct pattern *pattern) {
    return pattern->text;
}

enum pattern_answer pattern_match(const struct pattern *pattern, struct span subject) {
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_match_data *found = pcre2_match_data_create(1, NULL);
    int outcome = PCRE2_ERROR_NOMEMORY;
    if (limits && found) {
        /* PCRE2 counts afresh at each place where a match could start. */
        pcre2_set_match_limit(limits, (uint32_t)(STEP_LIMIT / (subject.length + 1)));
        outcome = pcre2_match(pattern->code, (PCRE2_SPTR)subject.data, subject.length, 0, 0, found,
                              limits);
    }
    pcre2_match_data_free(found);
    pcre2_match_context_free(limits);
    if (outcome >= 0)
        return PATTERN_MATCHES;
    return outcome == PCRE2_ERROR_NOMATCH ? PATTERN_DIFFERS : PATTERN_GAVE_UP;
}
