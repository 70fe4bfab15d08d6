/* Prints the files that derive from the settings table. */
#include <stdio.h>

#include "conf/reference.h"

int main(int count, char **words) {
    struct buffer text = {0};
    if (count == 2 && strcmp(words[1], "sample") == 0) {
        reference_write_sample(&text);
    } else if (count == 2 && strcmp(words[1], "markdown") == 0) {
        reference_write_markdown(&text);
    } else if (count == 2 && strcmp(words[1], "manual") == 0) {
        reference_write_manual(&text);
    } else {
        fputs("usage: print_reference sample|markdown|manual\n", stderr);
        return 2;
    }
    bool printed = fputs(buffer_text(&text), stdout) >= 0 && fflush(stdout) == 0 && !text.failed;
    buffer_free(&text);
    return printed ? 0 : 1;
}
