#include "proxy/access/rules.h"

#include <errno.h>
#include <unistd.h>

static bool check_listed(const struct address_list *list, const char *setting,
                         const struct address *client, struct failure *failure) {
    if (address_list_has(list, client))
        return true;
    char text[ADDRESS_TEXT_SIZE];
    if (failure)
        failure_describe(failure, CAUSE_CLIENT_DENIED, "%s is not in %s",
                         address_format(client, text), setting);
    return false;
}

bool access_check_client(const struct access_rules *rules, const struct address *client,
                         struct failure *failure) {
    return check_listed(rules->clients, "allow-clients", client, failure);
}

bool access_check_purge(const struct access_rules *rules, const struct address *client,
                        struct failure *failure) {
    return check_listed(rules->purge_clients, "purge-clients", client, failure);
}

bool access_check_url(const struct access_rules *rules, const struct url *url, bool is_connect,
                      struct failure *failure) {
    if (port_list_has(is_connect ? rules->connect_ports : rules->http_ports, url->port))
        return true;
    if (failure)
        failure_describe(failure, CAUSE_DESTINATION_DENIED, "port %u is not in %s", url->port,
                         is_connect ? "connect-ports" : "http-ports");
    return false;
}

/* Only an address of this machine can be bound. When in doubt, it is one. */
static bool is_this_machine(const struct address *address) {
    struct address any_port = *address;
    any_port.port = 0;
    struct sockaddr_storage local;
    socklen_t length = address_to_socket(&any_port, &local);
    int fd = socket(local.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno != EAFNOSUPPORT;
    bool is_ours = bind(fd, (struct sockaddr *)&local, length) == 0 || errno != EADDRNOTAVAIL;
    close(fd);
    return is_ours;
}

static bool is_own_port(const struct access_rules *rules, const struct address *destination) {
    for (size_t i = 0; i < rules->own_count; i++) {
        const struct address *own = &rules->own[i];
        if (own->port == destination->port &&
            (address_same_host(own, destination) || address_is_unspecified(destination) ||
             (address_is_unspecified(own) && is_this_machine(destination))))
            return true;
    }
    return false;
}

/* What sort of address it is, if it is one that is refused unless the operator says otherwise. */
static const char *built_in_refusal(const struct address *client,
                                    const struct address *destination) {
    const uint8_t *bytes = destination->bytes;
    bool is_v4 = destination->family == ADDRESS_V4;
    if (is_v4 ? bytes[0] == 0 : address_is_unspecified(destination))
        return "an unspecified address";
    if (is_v4 ? bytes[0] == 169 && bytes[1] == 254 : bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80)
        return "a link-local address";
    if (is_v4 ? (bytes[0] & 0xf0) == 224 : bytes[0] == 0xff)
        return "a multicast address";
    if (address_is_loopback(destination) && !address_is_loopback(client))
        return "a loopback address, and the client is not on loopback";
    return NULL;
}

bool access_check_address(const struct access_rules *rules, const struct address *client,
                          const struct address *destination, struct failure *failure) {
    const char *sort = is_own_port(rules, destination) ? "Larder itself, at that port"
                                                       : built_in_refusal(client, destination);
    char text[ADDRESS_TEXT_SIZE];
    if (sort && failure)
        failure_describe(failure, CAUSE_ADDRESS_DENIED, "%s is %s",
                         address_format(destination, text), sort);
    return !sort;
}
