#include "cache/store/corruption_guard.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
static struct sigaction earlier_actions[COUNT_OF(fatal_signals)];
static volatile sig_atomic_t watched_folder = -1;
static _Thread_local volatile sig_atomic_t guard_depth;

static bool is_fault_of_database(int number, const siginfo_t *info) {
    bool from_kernel = info->si_code > 0;
    /* Larder maps no other file, and entries are read from the map outside the guard too. */
    if (number == SIGBUS && from_kernel)
        return true;
    return guard_depth && (from_kernel || info->si_pid == getpid());
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    static const char message[] = "larder: the cache's database is damaged, and will be set aside "
                                  "at the next start\n";
    if (is_fault_of_database(number, info) && corruption_guard_write_marker(watched_folder))
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        if (fatal_signals[i] == number)
            sigaction(number, &earlier_actions[i], NULL);
    /* A faulting instruction runs again by itself, and so keeps its address for the core dump. */
    if (info->si_code <= 0)
        raise(number);
}

void corruption_guard_install(const struct folder *folder) {
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    watched_folder = folder->fd;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &earlier_actions[i]);
}

void corruption_guard_uninstall(void) {
    for (size_t i = 0; watched_folder >= 0 && i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &earlier_actions[i], NULL);
    watched_folder = -1;
}

void corruption_guard_enter(void) {
    guard_depth++;
}

void corruption_guard_leave(void) {
    guard_depth--;
}

bool corruption_guard_write_marker(int folder_fd) {
    int fd = openat(folder_fd, FOLDER_DAMAGE_MARKER, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    close(fd);
    return fsync(folder_fd) == 0;
}
