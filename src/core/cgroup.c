#include "core/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/portable.h"

#define LINE_BYTES PATH_MAX

/* Without its newline. Longer lines, such as an overlay's mount, are skipped. */
static bool read_line(FILE *file, char line[LINE_BYTES]) {
    for (bool is_start = true; file && fgets(line, LINE_BYTES, file);) {
        char *end = strchr(line, '\n');
        if (end && is_start) {
            *end = '\0';
            return true;
        }
        is_start = end != NULL;
    }
    return false;
}

static void close_file(FILE *file) {
    if (file)
        fclose(file);
}

/* Whether a list such as "cpu,cpuacct" names the CPU controller. It is cut up on the way. */
static bool names_cpu(char *list) {
    while (list)
        if (strcmp(strsep(&list, ","), "cpu") == 0)
            return true;
    return false;
}

/* The number at this position of a file's line, or 0, as for "max". */
static int64_t read_number(const char *folder, const char *name, int position) {
    char text[LINE_BYTES], *rest = text;
    FILE *file =
        snprintf(text, sizeof text, "%s/%s", folder, name) < LINE_BYTES ? fopen(text, "re") : NULL;
    int64_t number = 0;
    if (read_line(file, text))
        for (int i = 0; i <= position; i++)
            number = strtoll(rest, &rest, 10);
    close_file(file);
    return number;
}

static int64_t quota_of(const char *folder, bool unified) {
    const int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT_MAX;
    const int64_t period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

/* For a mount at `point` that shows the hierarchy from `root` down. */
static int64_t quota_in_mount(const char *root, const char *point, const char *group,
                              bool unified) {
    const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    /* A group outside the process's cgroup namespace starts with "/..". */
    if (strncmp(group, root, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0') ||
        strncmp(group + hidden, "/..", 3) == 0)
        return INT_MAX;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s", point, group + hidden) >= PATH_MAX)
        return INT_MAX;
    int64_t least = INT_MAX;
    for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + strlen(point), '/')) {
        *end = '\0';
        least = hri_min(least, quota_of(folder, unified));
    }
    return least;
}

/* Cuts off the next field of a line of mountinfo, where a space in a path reads "\040". */
static char *next_field(char **rest) {
    char *field = *rest ? strsep(rest, " ") : NULL, *to = field;
    for (const char *from = field; from && (*to = *from++); to++) {
        if (*to == '\\' && strspn(from, "01234567") >= 3) {
            *to = (char)((from[0] - '0') * 64 + (from[1] - '0') * 8 + (from[2] - '0'));
            from += 3;
        }
    }
    return field;
}

/* A line reads "37 36 0:33 ROOT POINT rw,relatime shared:9 - TYPE SOURCE OPTIONS". */
static int64_t quota_in_mounts(const char *group, bool unified) {
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    int64_t least = INT_MAX;
    for (char line[LINE_BYTES]; read_line(mounts, line);) {
        char *before = line, *after = strstr(line, " - "), *fields[5], *about[4];
        for (int i = 0; i < 5; i++)
            fields[i] = next_field(&before);
        after = after && before && after > before ? after + 1 : NULL;
        for (int i = 0; i < 4; i++)
            about[i] = next_field(&after);
        if (about[3] && strcmp(about[1], unified ? "cgroup2" : "cgroup") == 0 &&
            (unified || names_cpu(about[3])))
            least = hri_min(least, quota_in_mount(fields[3], fields[4], group, unified));
    }
    close_file(mounts);
    return least;
}

/* A line reads "4:cpu,cpuacct:/docker/1f2e", or "0::/user.slice" for version 2. */
int hri_cgroup_cpus(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    int64_t least = INT_MAX;
    for (char line[LINE_BYTES]; read_line(groups, line);) {
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        const bool unified = group && !*controllers;
        if (unified || (group && names_cpu(controllers)))
            least = hri_min(least, quota_in_mounts(group, unified));
    }
    close_file(groups);
    return (int)least;
}
