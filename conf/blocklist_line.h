/* One line of a published list of hosts, in the form of Adblock or of dnsmasq. */
#ifndef CONF_BLOCKLIST_LINE_H
#define CONF_BLOCKLIST_LINE_H

#include "conf/list_entries.h"

enum blocklist_kind {
    BLOCKLIST_PLAIN, /* of neither form */
    BLOCKLIST_COMMENT,
    BLOCKLIST_NAMES,
    BLOCKLIST_UNUSABLE, /* a rule about a part of a page, a path, or some requests only */
};

struct blocklist_line {
    enum blocklist_kind kind;
    /* For BLOCKLIST_NAMES. */
    struct span names; /* with slashes between; they have not been checked */
    enum rule_effect effect;
    bool is_exact;     /* without the subdomains */
    bool is_important; /* no exception applies to it */
};

/* Whether the line shows its file to be in Adblock's form. */
bool blocklist_line_is_adblock(struct span line);
/* Whether it has the form of a rule that hides a part of a page: "example.com##.banner". */
bool blocklist_line_is_cosmetic(struct span line);

/* `line` is whole, with any comment. */
struct blocklist_line blocklist_line_parse(struct span line, bool in_adblock_file);

#endif
