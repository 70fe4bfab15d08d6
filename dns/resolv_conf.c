#include "dns/resolv_conf.h"

#include "dns/tokenize.h"

#define DNS_PORT 53
#define NDOTS_LIMIT 15

static void add_server(struct resolv_conf *conf, struct span word) {
    struct dns_server server = {0};
    if (!address_parse_with_port(span_cut(&word, '%'), DNS_PORT, &server.address) ||
        word.length >= sizeof server.zone)
        return;
    span_place(word, &(char *){server.zone});
    if (conf->servers.count < DNS_SERVER_LIMIT)
        conf->servers.items[conf->servers.count++] = server;
    else
        conf->is_cut = true;
}

/* "search ." leaves the list empty. */
static void set_domains(struct resolv_conf *conf, struct span words) {
    conf->domain_count = 0;
    for (struct span word; (word = next_word(&words)).length;) {
        struct span domain = dns_name_without_root(span_skip(word, word.data[0] == '.'));
        if (!dns_name_is_valid(domain))
            continue;
        if (conf->domain_count == DNS_DOMAIN_LIMIT) {
            conf->is_cut = true;
            return;
        }
        char *copy = conf->domains[conf->domain_count++];
        for (size_t i = 0; i < domain.length; i++)
            copy[i] = ascii_lower(domain.data[i]);
        copy[domain.length] = '\0';
    }
}

static void set_options(struct resolv_conf *conf, struct span words) {
    for (struct span value; (value = next_word(&words)).length;) {
        struct span option = span_cut(&value, ':');
        uint64_t number;
        if (span_equal(option, SPAN("ndots")) && span_to_number(value, &number))
            conf->ndots = (unsigned)MIN(number, NDOTS_LIMIT);
        else if (span_equal(option, SPAN("rotate")))
            conf->servers.rotate = true;
        else if (span_equal(option, SPAN("no-tld-query")))
            conf->no_tld_query = true;
    }
}

static void read_line(struct resolv_conf *conf, struct span line) {
    line = span_cut(&line, '#');
    line = span_cut(&line, ';');
    struct span keyword = next_word(&line), rest = line, first = next_word(&rest);
    if (!first.length)
        return;
    if (span_equal(keyword, SPAN("nameserver")))
        add_server(conf, first);
    else if (span_equal(keyword, SPAN("domain")))
        set_domains(conf, first);
    else if (span_equal(keyword, SPAN("search")))
        set_domains(conf, line);
    else if (span_equal(keyword, SPAN("options")))
        set_options(conf, line);
}

void resolv_conf_parse(struct resolv_conf *conf, struct span text,
                       const struct resolv_environment *environment) {
    *conf = (struct resolv_conf){.ndots = 1};
    const char *own_domain = environment->host_name ? strchr(environment->host_name, '.') : NULL;
    if (own_domain)
        set_domains(conf, span_of(own_domain));
    while (text.length)
        read_line(conf, span_cut(&text, '\n'));
    if (environment->localdomain)
        set_domains(conf, span_of(environment->localdomain));
    if (environment->res_options)
        set_options(conf, span_of(environment->res_options));
    if (!conf->servers.count)
        add_server(conf, SPAN("127.0.0.1"));
}
