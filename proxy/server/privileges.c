#include "proxy/server/privileges.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"

/* NULL, or what went wrong. */
static const char *become(const char *user) {
    const struct passwd *account = getpwnam(user);
    if (!account)
        return "there is no such user";
    uid_t uid = account->pw_uid;
    gid_t gid = account->pw_gid;
    if (getuid() == uid && geteuid() == uid)
        return NULL;
    if (initgroups(user, gid) != 0 || setresgid(gid, gid, gid) != 0 ||
        setresuid(uid, uid, uid) != 0)
        return errno == EPERM ? "only root may change its user" : strerror(errno);
    return uid != 0 && setuid(0) == 0 ? "the process could still return to root" : NULL;
}

bool privileges_drop(const char *user) {
    const char *problem = user ? become(user) : NULL;
    if (problem)
        log_error("cannot become the user %s: %s", user, problem);
    return !problem;
}
