/* The CPUs that the process may use, on machines that the test makes up. */
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "c/check.h"
#include "c/failures/load.h"
#include "core/cpus.h"
#include "core/threads.h"

enum { MACHINE = 64, ALLOWED = 48, MOST_FILES = 8 };

#define GROUPS "/proc/self/cgroup"
#define MOUNTS "/proc/self/mountinfo"
#define V2 "/sys/fs/cgroup"
#define V1 "/sys/fs/cgroup/cpu,cpuacct"
#define V2_MOUNT(root) "30 1 0:26 " root " " V2 " rw shared:4 master:1 - cgroup2 cgroup2 rw\n"
#define V1_MOUNT(root) "31 1 0:27 " root " " V1 " rw - cgroup cgroup rw,cpuacct,cpu\n"
#define V1_QUOTA(group, quota) \
    V1 group "/cpu.cfs_quota_us", quota "\n", V1 group "/cpu.cfs_period_us", "50000\n"

static char long_mounts[3 * PATH_MAX];

// NOLINTBEGIN(bugprone-suspicious-missing-comma): paths are joined on purpose
static const struct {
    const char *name;
    int cpus;
    const char *files[2 * MOST_FILES + 1]; /* each path, and then its text */
} cases[] = {
    {"no cgroups", ALLOWED, {NULL}},
    {"no mount", ALLOWED, {GROUPS, "0::/\n", MOUNTS, "", V2 "/cpu.max", "100000 100000\n"}},
    {"no quota", ALLOWED, {GROUPS, "0::/\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "max 100000\n"}},
    {"a container", 4, {GROUPS, "0::/\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "4000 1000\n"}},
    {"a fraction", 3, {GROUPS, "0::/\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "2100 1000\n"}},
    {"less than one", 1, {GROUPS, "0::/\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "1000 9000\n"}},
    {"more than the mask",
     ALLOWED,
     {GROUPS, "0::/\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "17592186044415 1000\n"}},
    {"an ancestor",
     5,
     {GROUPS, "0::/a/b/c:d\n", MOUNTS, V2_MOUNT("/"), V2 "/a/cpu.max", "5000 1000\n",
      V2 "/a/b/cpu.max", "max 1000\n", V2 "/a/b/c:d/cpu.max", "9000 1000\n", V2 "/a/e/cpu.max",
      "1000 1000\n", "/sys/fs/cpu.max", "1000 1000\n"}},
    {"a descendant",
     2,
     {GROUPS, "0::/a/b\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "5000 1000\n", V2 "/a/b/cpu.max",
      "2000 1000\n"}},
    {"outside the namespace",
     ALLOWED,
     {GROUPS, "0::/../a\n", MOUNTS, V2_MOUNT("/"), V2 "/cpu.max", "1000 1000\n"}},
    {"version 1",
     6,
     {GROUPS, "5:cpuset:/b\n4:cpu,cpuacct:/a/c\n0::/\n", MOUNTS, V2_MOUNT("/") V1_MOUNT("/"),
      V1_QUOTA("/a", "300000"), V1_QUOTA("/a/c", "-1"), V1_QUOTA("/b", "50000")}},
    {"a mount of part",
     2,
     {GROUPS, "4:cpu,cpuacct:/docker/1f/job\n", MOUNTS, V1_MOUNT("/docker/1f"),
      V1_QUOTA("", "150000"), V1_QUOTA("/job", "100000")}},
    {"a mount of another part",
     ALLOWED,
     {GROUPS, "4:cpu,cpuacct:/docker/1f2\n", MOUNTS, V1_MOUNT("/docker/1f"),
      V1_QUOTA("", "50000")}},
    {"spaces",
     7,
     {GROUPS, "0::/a b\n", MOUNTS, "9 1 0:9 /a\\040b /sys/my\\040groups rw - cgroup2 none rw\n",
      "/sys/my groups/cpu.max", "7000 1000\n"}},
    {"after a long line", 3, {GROUPS, "0::/\n", MOUNTS, long_mounts, V2 "/cpu.max", "3000 1000\n"}},
    {"damaged files",
     ALLOWED,
     {GROUPS, "\n0\n0:\n0::\n0::/a\n", MOUNTS, "\n - \n1 2 - cgroup2 a b\n1 \\\n" V2_MOUNT("/"),
      V2 "/cpu.max", "1000\n", V2 "/a/cpu.max", "1000 0\n"}},
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static char root[32];

static void write_file(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, name);
    for (char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The library reads its limits once, so each test has a process, and a folder of its own. */
static void run(void (*test)(int), int argument) {
    snprintf(root, sizeof root, "/tmp/handrail-cpus-XXXXXX");
    CHECK(mkdtemp(root));
    const pid_t child = fork();
    if (child == 0) {
        test(argument);
        _Exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(nftw(root, remove_entry, MOST_FILES, FTW_DEPTH | FTW_PHYS) == 0 && status == 0);
}

static void limit_of_case(int index) {
    for (const char *const *file = cases[index].files; *file; file += 2)
        write_file(file[0], file[1]);
    failures_pretend_machine(root, MACHINE, ALLOWED);
    CHECK_THAT(hri_usable_cpus() == cases[index].cpus && hri_thread_count() == cases[index].cpus,
               "%s: %d CPUs and %d threads.", cases[index].name, hri_usable_cpus(),
               hri_thread_count());
}

static void the_setting_comes_first(int allowed) {
    CHECK(setenv("HANDRAIL_NUM_THREADS", "9", 1) == 0);
    failures_pretend_machine(root, MACHINE, allowed);
    CHECK(hri_thread_count() == 9 && hri_usable_cpus() == allowed);
}

static void a_very_large_machine(int cpus) {
    failures_pretend_machine(root, cpus, cpus);
    CHECK(hri_usable_cpus() == cpus && hri_thread_count() == HRI_MAX_THREADS);
}

static int idle_under(int load) {
    failures_pretend_load(load);
    return hri_idle_cpus(0);
}

static void other_processes_fill_the_rest_first(int allowed) {
    failures_pretend_machine(root, MACHINE, allowed);
    CHECK(idle_under(0) == allowed && idle_under(1) == allowed - 1);
    CHECK(idle_under(MACHINE - allowed + 1) == allowed - 1);
    CHECK(idle_under(MACHINE - 2) == 2 && hri_idle_cpus(1) == 3);
    CHECK(idle_under(MACHINE + 9) == 0);
}

static atomic_bool resting;

static void *spin(void *unused) {
    while (!resting) {
    }
    return unused;
}

static void pin(pthread_t thread, const cpu_set_t *among, int nth) {
    cpu_set_t one = {0};
    for (int cpu = 0; !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, among) && nth-- == 0)
            CPU_SET(cpu, &one);
    CHECK(pthread_setaffinity_np(thread, sizeof one, &one) == 0);
}

/* The scheduler may take a while to run both threads at once. */
static void await_idle(int cpus) {
    for (int tries = 0; idle_under(MACHINE / 2) != cpus; tries++) {
        CHECK_THAT(tries < 60000, "%d CPUs are idle, not %d.", hri_idle_cpus(0), cpus);
        usleep(1000);
    }
}

static void own_threads_take_from_the_share(int allowed) {
    cpu_set_t real;
    if (sched_getaffinity(0, sizeof real, &real) != 0 || CPU_COUNT(&real) < 2) {
        fputs("A busy thread is skipped, since that needs two CPUs.\n", stderr);
        return;
    }
    failures_pretend_machine(root, MACHINE, allowed);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
    pin(thread, &real, 0);
    pin(pthread_self(), &real, 1);
    await_idle(allowed - 2);
    resting = true;
    CHECK(pthread_join(thread, NULL) == 0);
    await_idle(allowed - 1);
}

int main(void) {
    CHECK(unsetenv("HANDRAIL_NUM_THREADS") == 0);
    snprintf(long_mounts, sizeof long_mounts, "1 0 0:1 / / rw - overlay overlay lowerdir=%0*d\n%s",
             2 * PATH_MAX, 0, V2_MOUNT("/"));
    for (int i = 0; i < COUNT_OF(cases); i++)
        run(limit_of_case, i);
    run(the_setting_comes_first, 2);
    run(a_very_large_machine, 2 * CPU_SETSIZE);
    run(other_processes_fill_the_rest_first, 8);
    run(own_threads_take_from_the_share, 4);
    return 0;
}
