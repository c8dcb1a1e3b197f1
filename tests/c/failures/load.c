#include "c/failures/load.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "c/check.h"
#include "c/failures/redirect.h"

static atomic_int pretended;
static char machine_root[PATH_MAX];
static int machine_cpus, allowed_cpus;

static int own_open(const char *path, int flags, ...) {
    if (strcmp(path, "/proc/loadavg") == 0) {
        int ends[2];
        CHECK(pipe2(ends, O_CLOEXEC) == 0);
        CHECK(dprintf(ends[1], "0.50 0.50 0.50 %d/99999 1\n", pretended) > 0);
        close(ends[1]);
        return ends[0];
    }
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open(path, flags, mode);
}

void failures_pretend_load(int runnable) {
    static const redirection list[] = {REDIRECTION(open, own_open), REDIRECTION(open64, own_open)};
    pretended = runnable;
    CHECK(failures_redirect(list, COUNT_OF(list)) > 0);
}

static FILE *own_fopen(const char *path, const char *mode) {
    char moved[2 * PATH_MAX];
    const bool is_kernels = strstr(path, "/proc/") == path || strstr(path, "/sys/") == path;
    snprintf(moved, sizeof moved, "%s%s", is_kernels ? machine_root : "", path);
    return fopen(moved, mode);
}

static long own_sysconf(int name) {
    return name == _SC_NPROCESSORS_ONLN ? machine_cpus : sysconf(name);
}

static int own_sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *mask) {
    (void)process;
    if (bytes < CPU_ALLOC_SIZE(machine_cpus)) {
        errno = EINVAL;
        return -1;
    }
    CPU_ZERO_S(bytes, mask);
    for (int cpu = machine_cpus - allowed_cpus; cpu < machine_cpus; cpu++)
        CPU_SET_S(cpu, bytes, mask);
    return 0;
}

void failures_pretend_machine(const char *root, int cpus, int allowed) {
    static const redirection list[] = {
        REDIRECTION(fopen, own_fopen), REDIRECTION(fopen64, own_fopen),
        REDIRECTION(sysconf, own_sysconf), REDIRECTION(sched_getaffinity, own_sched_getaffinity)};
    snprintf(machine_root, sizeof machine_root, "%s", root);
    machine_cpus = cpus;
    allowed_cpus = allowed;
    CHECK(failures_redirect(list, COUNT_OF(list)) > 0);
}
