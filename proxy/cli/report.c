#include "proxy/cli/report.h"

#include <stdio.h>

#include "core/macros.h"
#include "core/span.h"

#define FIGURE_SIZE 48
/* These are valid to the end of the enclosing block. */
#define SIZE_TEXT(bytes) format_size(bytes, (char[FIGURE_SIZE]){0})
#define TIME_TEXT(seconds) format_time(seconds, (char[FIGURE_SIZE]){0})

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static bool flag_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static struct span text_of(const json_t *string) {
    return (struct span){json_string_value(string), json_string_length(string)};
}

static struct span text_at(const json_t *object, const char *key) {
    return text_of(json_object_get(object, key));
}

static void print_text(struct span text) {
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ' ' || byte > '~')
            printf("%%%02X", byte);
        else
            putchar(byte);
    }
}

static const char *format_size(double bytes, char text[FIGURE_SIZE]) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    snprintf(text, FIGURE_SIZE, "%.*f %s", unit > 0, bytes, units[unit]);
    return text;
}

/* Its two largest units, as in "3h 20m". */
static const char *format_time(double time, char text[FIGURE_SIZE]) {
    static const struct {
        unsigned seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    unsigned seconds = (unsigned)MIN(MAX(time, 0), UINT32_MAX);
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && seconds < units[i].seconds)
        i++;
    unsigned rest = i + 1 < COUNT_OF(units) ? seconds % units[i].seconds / units[i + 1].seconds : 0;
    if (rest)
        snprintf(text, FIGURE_SIZE, "%u%c %u%c", seconds / units[i].seconds, units[i].letter, rest,
                 units[i + 1].letter);
    else
        snprintf(text, FIGURE_SIZE, "%u%c", seconds / units[i].seconds, units[i].letter);
    return text;
}

static double percentage(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}

static void print_purge(const json_t *answer, const char *verb) {
    double count = number_at(answer, "purged");
    printf("%s %.0f %s, %s.\n", verb, count, count == 1 ? "object" : "objects",
           SIZE_TEXT(number_at(answer, "bytes")));
}

void report_purge(const json_t *answer) {
    print_purge(answer, "Purged");
}

void report_dry_run(const json_t *answer) {
    print_purge(answer, "Would purge");
}

static void print_miss_reasons(json_t *reasons) {
    const char *heading = "\nWhy requests missed\n", *name;
    json_t *count;
    json_object_foreach (reasons, name, count) {
        if (json_number_value(count) <= 0)
            continue;
        printf("%s%12.0f  ", heading, json_number_value(count));
        print_text(span_of(name));
        putchar('\n');
        heading = "";
    }
}

void report_stats(const json_t *answer) {
    double hits = number_at(answer, "hits"), misses = number_at(answer, "misses");
    double sent = number_at(answer, "bytes_sent"), saved = number_at(answer, "bytes_from_cache");
    double used = number_at(answer, "bytes"), capacity = number_at(answer, "capacity");
    printf("Uptime       %s\n", TIME_TEXT(number_at(answer, "uptime")));
    printf("Requests     %.0f\n", number_at(answer, "requests"));
    printf("Hits         %.0f (%.1f%% of hits and misses)\n", hits,
           percentage(hits, hits + misses));
    printf("Misses       %.0f\n", misses);
    printf("Sent         %s, of which %s from the cache (%.1f%%)\n", SIZE_TEXT(sent),
           SIZE_TEXT(saved), percentage(saved, sent));
    printf("Objects      %.0f\n", number_at(answer, "objects"));
    printf("Stored       %s of %s (%.1f%%)\n", SIZE_TEXT(used), SIZE_TEXT(capacity),
           percentage(used, capacity));
    printf("Connections  %.0f\n", number_at(answer, "connections"));
    printf("Downloads    %.0f in progress, with %.0f waiting\n", number_at(answer, "fills"),
           number_at(answer, "waiting"));

    printf("By thread   ");
    const json_t *reactors = json_object_get(answer, "reactors");
    for (size_t i = 0; i < json_array_size(reactors); i++)
        printf("%s %.0f", i ? "," : "", number_at(json_array_get(reactors, i), "requests"));
    printf(" requests\n");
    print_miss_reasons(json_object_get(answer, "miss_reasons"));
}

void report_object_heading(void) {
    printf("%6s %10s %8s %10s  %s\n", "STATUS", "SIZE", "AGE", "FRESH FOR", "URL");
}

void report_object(const json_t *object) {
    double age = number_at(object, "age"), left = number_at(object, "lifetime") - age;
    printf("%6.0f %10s %8s %10s  ", number_at(object, "status"),
           SIZE_TEXT(number_at(object, "bytes")), TIME_TEXT(age),
           flag_at(object, "fresh") ? TIME_TEXT(left) : "stale");
    print_text(text_at(object, "url"));
    putchar('\n');
}

static void print_fact(const char *label, struct span text) {
    if (!text.length)
        return;
    printf("  %-12s", label);
    print_text(text);
    putchar('\n');
}

static void print_names(const char *label, const json_t *names, const char *otherwise) {
    printf("  %-12s%s", label, json_array_size(names) ? "" : otherwise);
    for (size_t i = 0; i < json_array_size(names); i++) {
        fputs(i ? ", " : "", stdout);
        print_text(text_of(json_array_get(names, i)));
    }
    putchar('\n');
}

static void print_lifetime(const json_t *variant) {
    struct span source = text_at(variant, "lifetime_source");
    printf("  %-12s%s", "Lifetime", TIME_TEXT(number_at(variant, "lifetime")));
    if (span_equal(source, SPAN("heuristic"))) {
        printf(", estimated because the origin gave none");
    } else if (span_equal(source, SPAN("none"))) {
        printf(", because the origin gave none");
    } else {
        printf(", from ");
        print_text(source);
    }
    putchar('\n');
}

static void print_head(struct span head) {
    putchar('\n');
    while (head.length) {
        struct span line = span_cut(&head, '\n');
        line.length -= span_ends_with(line, SPAN("\r"));
        if (!line.length)
            continue;
        printf("    ");
        print_text(line);
        putchar('\n');
    }
}

static void print_variant(const json_t *variant) {
    double age = number_at(variant, "age"), lifetime = number_at(variant, "lifetime");
    if (flag_at(variant, "fresh"))
        printf("\nStored, and fresh for another %s.\n", TIME_TEXT(lifetime - age));
    else
        printf("\nStored, and stale for the last %s.\n", TIME_TEXT(age - lifetime));
    printf("  %-12s%.0f\n", "Status", number_at(variant, "status"));
    printf("  %-12s%s\n", "Size", SIZE_TEXT(number_at(variant, "bytes")));
    printf("  %-12s%s\n", "Age", TIME_TEXT(age));
    print_lifetime(variant);
    print_names("Validators", json_object_get(variant, "validators"), "none");
    print_names("Varies by", json_object_get(variant, "vary"), "nothing");
    print_fact("Variant", text_at(variant, "variant"));
    print_fact("Origin", text_at(variant, "origin"));
    print_fact("Kept in", text_at(variant, "storage"));
    print_head(text_at(variant, "head"));
}

void report_explanation(const json_t *answer) {
    print_text(text_at(answer, "url"));
    putchar('\n');
    print_fact("Rule", text_at(answer, "rule"));
    print_fact("Profile", text_at(answer, "profile"));
    const json_t *variants = json_object_get(answer, "variants");
    for (size_t i = 0; i < json_array_size(variants); i++)
        print_variant(json_array_get(variants, i));

    const json_t *refusal = json_object_get(answer, "not_stored");
    if (json_is_object(refusal)) {
        printf("\nThe response of %s ago was not stored (",
               TIME_TEXT(number_at(refusal, "seconds_ago")));
        print_text(text_at(refusal, "reason"));
        printf("):\n  ");
        print_text(text_at(refusal, "explanation"));
        putchar('\n');
    }
    if (flag_at(answer, "fetching"))
        printf("\nIt is being fetched now.\n");
    else if (!flag_at(answer, "stored") && !json_is_object(refusal))
        printf("\nNot stored: nobody has asked for it lately, or it was purged or evicted.\n");
}
