#include "proxy/tls/ca_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/folders.h"
#include "core/log.h"
#include "proxy/tls/pem.h"

#define CERTIFICATE_FILE "ca.pem"
#define KEY_FILE "ca.key"
#define DRAFT ".new"

/* A path that is cut short is still too long to open. */
#define PATH_ROOM (PATH_MAX + 1)
#define PATH_IN(folder, name) path_in(folder, name, (char[PATH_ROOM]){0})

static const char *path_in(const char *folder, const char *name, char path[PATH_ROOM]) {
    snprintf(path, PATH_ROOM, "%s/%s", folder, name);
    return path;
}

static bool has(const char *folder, const char *name) {
    return lstat(PATH_IN(folder, name), &(struct stat){0}) == 0;
}

bool ca_folder_is_used(const char *folder) {
    return has(folder, CERTIFICATE_FILE) || has(folder, KEY_FILE);
}

/* Writes the certificate, or without one, the key. */
static bool write_draft(int folder, const char *name, const struct signer *content) {
    unlinkat(folder, name, 0);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    content->certificate ? 0644 : 0600);
    if (fd < 0)
        return false;
    BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    bool written = file &&
                   (content->certificate ? PEM_write_bio_X509(file, content->certificate)
                                         : PEM_write_bio_PrivateKey(file, content->key, NULL, NULL,
                                                                    0, NULL, NULL)) &&
                   fsync(fd) == 0;
    BIO_free(file);
    return close(fd) == 0 && written;
}

/* ca.pem comes last, so whoever finds it may read both without the lock. */
static bool make_ca(int folder) {
    struct signer made = {.key = certificate_new_key()};
    made.certificate = made.key ? certificate_new_root(made.key, clock_wall()) : NULL;
    errno = ENOMEM;
    bool is_made = made.certificate &&
                   write_draft(folder, KEY_FILE DRAFT, &(struct signer){.key = made.key}) &&
                   write_draft(folder, CERTIFICATE_FILE DRAFT, &made) &&
                   renameat(folder, KEY_FILE DRAFT, folder, KEY_FILE) == 0 &&
                   renameat(folder, CERTIFICATE_FILE DRAFT, folder, CERTIFICATE_FILE) == 0 &&
                   fsync(folder) == 0;
    X509_free(made.certificate);
    EVP_PKEY_free(made.key);
    return is_made;
}

bool ca_folder_provide(const char *folder, struct buffer *errors) {
    if (has(folder, CERTIFICATE_FILE))
        return true;
    int fd = folders_make(folder) ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    bool is_there = fd >= 0 && flock(fd, LOCK_EX) == 0;
    if (is_there && !ca_folder_is_used(folder) && (is_there = make_ca(fd)))
        log_info("made a CA for interception in %s", folder);
    if (!is_there)
        buffer_printf(errors, "%s: cannot make a CA there: %s; ca-dir chooses the folder\n", folder,
                      strerrordesc_np(errno));
    if (fd >= 0)
        close(fd);
    return is_there;
}

bool ca_folder_read_chain(const char *folder, struct ca *ca, struct buffer *errors) {
    *ca = (struct ca){.chain = pem_read_certificates(PATH_IN(folder, CERTIFICATE_FILE), errors)};
    ca->signer.certificate = sk_X509_value(ca->chain, 0);
    return ca->chain != NULL;
}

static const char *unfitness(const struct signer *signer) {
    if (!X509_check_private_key(signer->certificate, signer->key))
        return "is not the one that goes with " KEY_FILE;
    if (!X509_check_ca(signer->certificate))
        return "is not a CA's: it needs CA:TRUE, and keyCertSign if it has a key usage";
    if (X509_cmp_current_time(X509_get0_notAfter(signer->certificate)) <= 0)
        return "has expired; replace it, or remove it and " KEY_FILE " to have a new CA made";
    return NULL;
}

bool ca_folder_read(const char *folder, struct ca *ca, struct buffer *errors) {
    if (!ca_folder_read_chain(folder, ca, errors) ||
        !(ca->signer.key = pem_read_key(PATH_IN(folder, KEY_FILE), errors)))
        return false;
    const char *problem = unfitness(&ca->signer);
    ERR_clear_error();
    if (problem)
        buffer_printf(errors, "%s/" CERTIFICATE_FILE ": its first certificate %s\n", folder,
                      problem);
    return !problem;
}

void ca_free(struct ca *ca) {
    sk_X509_pop_free(ca->chain, X509_free);
    EVP_PKEY_free(ca->signer.key);
    *ca = (struct ca){0};
}

void ca_write_anchor(const struct ca *ca, struct buffer *out) {
    pem_write_certificate(out, sk_X509_value(ca->chain, sk_X509_num(ca->chain) - 1));
}
