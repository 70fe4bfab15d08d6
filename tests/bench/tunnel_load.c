/* What wrk cannot do: requests through CONNECT, plain or in TLS. Each connection has a thread, and
 * asks for numbered files in turn. It ends with the same line of JSON as load.lua.
 *
 *   tunnel_load PROXY_PORT AUTHORITY PATH_PREFIX FILES CONNECTIONS SECONDS plain|tls BODY_FOLDER|-
 *
 * With a BODY_FOLDER, each body is compared with its file. The certificate is not checked. */
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/macros.h"

#define CONNECTION_LIMIT 256
#define LATENCY_STEP 20 /* microseconds */
#define LATENCY_STEPS 100000
#define READ_SIZE (256 * KIB)

static struct {
    uint16_t port;
    const char *authority, *prefix, *folder;
    unsigned long files;
    int64_t deadline;
    SSL_CTX *tls;
} plan;

static _Atomic unsigned long started, requests, received, errors, latencies[LATENCY_STEPS];

struct client {
    int fd;
    SSL *tls;
    char bytes[READ_SIZE + 1], expected[READ_SIZE];
};

static bool send_text(struct client *client, const char *text) {
    int length = (int)strlen(text);
    return length == (client->tls ? SSL_write(client->tls, text, length)
                                  : send(client->fd, text, (size_t)length, 0));
}

static size_t receive(struct client *client, size_t offset) {
    char *room = client->bytes + offset;
    ssize_t count = client->tls ? SSL_read(client->tls, room, (int)(READ_SIZE - offset))
                                : recv(client->fd, room, READ_SIZE - offset, 0);
    return count > 0 ? (size_t)count : 0;
}

/* Where the body of a 200 starts, or NULL. *end is where the bytes that were read end. */
static const char *receive_head(struct client *client, const char **end) {
    for (size_t length = 0, count; (count = receive(client, length));) {
        length += count;
        client->bytes[length] = '\0';
        const char *blank = strstr(client->bytes, "\r\n\r\n");
        *end = client->bytes + length;
        if (blank)
            return strncmp(client->bytes + 8, " 200", 4) == 0 ? blank + 4 : NULL;
    }
    return NULL;
}

static bool receive_body(struct client *client, FILE *file) {
    const char *end, *body = receive_head(client, &end);
    const char *field = body ? strcasestr(client->bytes, "\nContent-Length:") : NULL;
    if (!field)
        return false;
    size_t left = strtoul(strchr(field, ':') + 1, NULL, 10);
    for (size_t count = (size_t)(end - body); count <= left; body = client->bytes) {
        if (file && (fread(client->expected, 1, count, file) != count ||
                     memcmp(client->expected, body, count) != 0))
            return false;
        received += count;
        if (!(left -= count))
            return true;
        if (!(count = receive(client, 0)))
            return false;
    }
    return false;
}

static bool get(struct client *client, unsigned long number) {
    char text[1024];
    FILE *file = NULL;
    if (plan.folder) {
        snprintf(text, sizeof text, "%s/%lu", plan.folder, number);
        if (!(file = fopen(text, "rb")))
            return false;
    }
    snprintf(text, sizeof text, "GET %s%lu HTTP/1.1\r\nHost: %s\r\n\r\n", plan.prefix, number,
             plan.authority);
    bool is_right = send_text(client, text) && receive_body(client, file);
    if (file)
        fclose(file);
    return is_right;
}

static bool open_tunnel(struct client *client) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(plan.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    char text[1024];
    const char *end;
    snprintf(text, sizeof text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", plan.authority,
             plan.authority);
    client->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 60},
                   sizeof(struct timeval)) ||
        connect(client->fd, (struct sockaddr *)&address, sizeof address) ||
        !send_text(client, text) || !receive_head(client, &end))
        return false;
    return !plan.tls || ((client->tls = SSL_new(plan.tls)) && SSL_set_fd(client->tls, client->fd) &&
                         SSL_connect(client->tls) == 1);
}

static void *run_client(void *argument) {
    struct client *client = argument;
    bool is_sound = open_tunnel(client);
    for (int64_t began;
         is_sound && (began = clock_microseconds(CLOCK_MONOTONIC)) < plan.deadline;) {
        is_sound = get(client, started++ % plan.files);
        int64_t step = (clock_microseconds(CLOCK_MONOTONIC) - began) / LATENCY_STEP;
        latencies[MIN(step, LATENCY_STEPS - 1)]++;
        requests++;
    }
    errors += !is_sound;
    SSL_free(client->tls);
    close(client->fd);
    return NULL;
}

static double p99_seconds(void) {
    size_t step = 0;
    for (unsigned long seen = 0; step < LATENCY_STEPS && seen * 100 < requests * 99;)
        seen += latencies[step++];
    return (double)step * LATENCY_STEP / 1e6;
}

int main(int count, char **words) {
    static struct client clients[CONNECTION_LIMIT];
    pthread_t threads[CONNECTION_LIMIT];
    unsigned long connections = count == 9 ? strtoul(words[5], NULL, 10) : 0;
    if (!connections || connections > CONNECTION_LIMIT ||
        !(plan.files = strtoul(words[4], NULL, 10))) {
        fputs("tunnel_load: see the source for its arguments\n", stderr);
        return 2;
    }
    int64_t began = clock_microseconds(CLOCK_MONOTONIC);
    plan.port = (uint16_t)strtoul(words[1], NULL, 10);
    plan.authority = words[2];
    plan.prefix = words[3];
    plan.deadline = began + strtol(words[6], NULL, 10) * 1000000;
    plan.folder = strcmp(words[8], "-") == 0 ? NULL : words[8];
    if (strcmp(words[7], "tls") == 0) {
        if (!(plan.tls = SSL_CTX_new(TLS_client_method())))
            return 1;
        SSL_CTX_set_read_ahead(plan.tls, 1);
    }
    for (size_t i = 0; i < connections; i++)
        if (pthread_create(&threads[i], NULL, run_client, &clients[i]))
            return 1;
    for (size_t i = 0; i < connections; i++)
        pthread_join(threads[i], NULL);
    printf(
        "{\"requests\": %lu, \"received\": %lu, \"seconds\": %f, \"p99\": %f, \"errors\": %lu}\n",
        +requests, +received, (double)(clock_microseconds(CLOCK_MONOTONIC) - began) / 1e6,
        p99_seconds(), +errors);
    return 0;
}
