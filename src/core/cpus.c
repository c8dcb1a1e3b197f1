#include "core/cpus.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/cgroup.h"
#include "core/clock.h"
#include "core/portable.h"

/* The kernel refuses a mask with less room than it has CPUs, and can be built for this many. */
#define MOST_CPUS 8192
/* Counting takes about a microsecond for each thread of the process, so a count serves a while. */
#define RECOUNT_NANOSECONDS 2000000

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int machine, usable;

static void initialise(void) {
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    const bool known = sched_getaffinity(0, sizeof mask, mask) == 0;
    usable = (int)hri_min(known ? CPU_COUNT_S(sizeof mask, mask) : 1, hri_cgroup_cpus());
    machine = (int)hri_max(sysconf(_SC_NPROCESSORS_ONLN), usable);
}

int hri_usable_cpus(void) {
    pthread_once(&once, initialise);
    return usable;
}

/* Of all processes, or 0. The file reads "0.52 0.58 0.59 3/467 12345", for 3 of them. */
static long runnable_threads(void) {
    char text[128] = "";
    int file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    char *slash = read(file, text, sizeof text - 1) > 0 ? strchr(text, '/') : NULL;
    close(file);
    char *space = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    return space ? strtol(space, NULL, 10) : 0;
}

/* Whether its CPU time is growing, which is several times quicker to learn than its state. */
static bool is_running(pid_t thread) {
    const clockid_t clock = (clockid_t)(~(unsigned)thread << 3 | 6); /* as pthread_getcpuclockid */
    const int64_t before = hri_clock_read(clock);
    return hri_clock_read(clock) > before;
}

static int count_running_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return 0;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(threads));)
        count += entry->d_name[0] != '.' && is_running((pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
    return count;
}

/* This process's threads that hold a CPU, less the spare ones. */
static int own_busy_threads(int spare) {
    static _Atomic int64_t due;
    static atomic_int count;
    if (hri_nanoseconds() >= due) {
        count = (int)hri_max(count_running_threads() - spare, 1);
        due = hri_nanoseconds() + RECOUNT_NANOSECONDS;
    }
    return count;
}

/* The process's own threads take from its share. Other processes' threads do so only once they have
 * filled the rest of the machine, since Linux does not say cheaply where they run. */
int hri_idle_cpus(int spare) {
    pthread_once(&once, initialise);
    const int64_t busy = hri_max(runnable_threads() - spare, 0);
    const int64_t own =
        usable < machine && busy > 1 ? hri_min(own_busy_threads(spare), busy) : busy;
    return (int)hri_max(hri_min(machine - busy, usable - own), 0);
}
