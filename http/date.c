#include "http/date.h"

static const char *const weekdays[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                       "Thursday", "Friday", "Saturday"};
static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

/* What follows the weekday. Y, D, h, m and s are digits, _ is a digit of the day or a space, and
 * bbb is the month. */
#define IMF_FIXDATE ", DD bbb YYYY hh:mm:ss GMT"
#define ASCTIME " bbb _D hh:mm:ss YYYY"
#define RFC_850 ", DD-bbb-YY hh:mm:ss GMT" /* which alone spells the weekday in full */

struct parts {
    int year, year_digits, month, day, hour, minute, second;
};

static bool skip_weekday(struct span *text) {
    size_t length = 0;
    while (length < text->length && ascii_is_letter(text->data[length]))
        length++;
    struct span word = span_first(*text, length);
    *text = span_skip(*text, length);
    for (size_t i = 0; i < COUNT_OF(weekdays); i++)
        if (length >= 3 && bytes_equal_nocase(word.data, weekdays[i], 3) &&
            (length == 3 || span_equal_nocase(word, span_of(weekdays[i]))))
            return true;
    return false;
}

static int *number_for(struct parts *parts, char symbol) {
    switch (symbol) {
    case 'Y':
        parts->year_digits++;
        return &parts->year;
    case '_':
    case 'D':
        return &parts->day;
    case 'h':
        return &parts->hour;
    case 'm':
        return &parts->minute;
    case 's':
        return &parts->second;
    default:
        return NULL;
    }
}

/* The text is as long as its layout, so three letters are there. */
static bool read_month(struct span text, int *month) {
    for (*month = 0; *month < (int)COUNT_OF(months); ++*month)
        if (bytes_equal_nocase(text.data, months[*month], 3))
            return true;
    return false;
}

static bool read_layout(struct span text, const char *layout, struct parts *parts) {
    *parts = (struct parts){0};
    if (text.length != strlen(layout))
        return false;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        int *number = number_for(parts, layout[i]);
        if (number && ascii_is_digit(c))
            *number = *number * 10 + (c - '0');
        else if (number && !(layout[i] == '_' && c == ' '))
            return false;
        else if (layout[i] == 'b' && read_month(span_skip(text, i), &parts->month))
            i += 2;
        else if (!number && (layout[i] == 'b' || ascii_lower(c) != ascii_lower(layout[i])))
            return false;
    }
    return true;
}

static bool read_parts(struct span text, struct parts *parts) {
    struct span rest = text;
    if (!skip_weekday(&rest))
        return false;
    if (text.length - rest.length > 3)
        return read_layout(rest, RFC_850, parts);
    return read_layout(rest, IMF_FIXDATE, parts) || read_layout(rest, ASCTIME, parts);
}

/* The calendar is worked out here because timegm and gmtime_r take a process-wide lock. */

static bool is_leap(int64_t year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int days_in_month(int64_t year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 && is_leap(year));
}

/* From 1970 to the start of `year`. */
static int64_t days_before_year(int64_t year) {
    int64_t past = year - 1;
    return past * 365 + past / 4 - past / 100 + past / 400 - 719162;
}

static int64_t year_of_day(int64_t day) {
    int64_t year = 1970 + day / 366;
    while (days_before_year(year + 1) <= day)
        year++;
    return year;
}

bool http_date_parse(struct span text, int64_t now, int64_t *seconds) {
    struct parts parts;
    if (!read_parts(text, &parts))
        return false;

    int64_t year = parts.year;
    if (parts.year_digits == 2) {
        int64_t latest = year_of_day(MAX(now, 0) / 86400) + 50;
        year = latest - (latest - year) % 100;
    }
    if (year < 1 || parts.day < 1 || parts.day > days_in_month(year, parts.month) ||
        parts.hour > 23 || parts.minute > 59 || parts.second > 60)
        return false;
    int64_t day = days_before_year(year) + parts.day - 1;
    for (int month = 0; month < parts.month; month++)
        day += days_in_month(year, month);
    *seconds = ((day * 24 + parts.hour) * 60 + parts.minute) * 60 + parts.second;
    return true;
}

static void add_part(struct buffer *out, int64_t number, const char *after) {
    buffer_add_padded(out, (uint64_t)number, 2, '0');
    buffer_add_text(out, after);
}

void http_date_write(struct buffer *out, int64_t seconds) {
    seconds = MAX(seconds, 0);
    int64_t day = seconds / 86400, year = year_of_day(day);
    buffer_add(out, (struct span){weekdays[(day + 4) % 7], 3});
    buffer_add_text(out, ", ");
    int month = 0;
    for (day -= days_before_year(year); day >= days_in_month(year, month); month++)
        day -= days_in_month(year, month);
    add_part(out, day + 1, " ");
    buffer_add_text(out, months[month]);
    buffer_add_text(out, " ");
    add_part(out, year, " ");
    add_part(out, seconds / 3600 % 24, ":");
    add_part(out, seconds / 60 % 60, ":");
    add_part(out, seconds % 60, " GMT");
}
