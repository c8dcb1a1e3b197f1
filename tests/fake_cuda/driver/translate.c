/* Runs translate.py, through a cache on disk. */
#include "fake_cuda/driver/translate.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake_cuda/settings.h"

static bool read_file(const char *path, fake_bytes *content) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0)
        return false;
    content->size = fstat(file, &status) ? 0 : (size_t)status.st_size;
    content->data = fake_calloc(content->size + 1);
    if (read(file, content->data, content->size) != (ssize_t)content->size)
        abort();
    close(file);
    return true;
}

bool fake_write_temporary(char *pattern, fake_bytes content) {
    int file = mkostemp(pattern, O_CLOEXEC);
    if (file < 0)
        return false;
    bool written = write(file, content.data, content.size) == (ssize_t)content.size;
    close(file);
    return written;
}

/* Tests hide compilers, and preload sanitizers and fakes, so it gets the build's environment. */
static void run_script(const char *kind, const char *input, const char *output, const char *log) {
    char *environment[] = {FAKE_ENVIRONMENT, NULL};
    const char *arguments[] = {FAKE_PYTHON, FAKE_SCRIPT, kind, input, output, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
    pid_t child;
    if (!posix_spawnp(&child, FAKE_PYTHON, &actions, NULL, (char **)arguments, environment))
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
        }
    posix_spawn_file_actions_destroy(&actions);
}

bool fake_translate(const char *kind, fake_bytes input, fake_bytes *output) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < input.size; i++)
        hash = (hash ^ (unsigned char)input.data[i]) * 0x100000001b3;
    char cached[PATH_MAX], given[] = FAKE_CACHE_FOLDER "/input-XXXXXX";
    snprintf(cached, sizeof cached, FAKE_CACHE_FOLDER "/%s-%016" PRIx64 ".so", kind, hash);
    if (read_file(cached, output))
        return true;
    char made[sizeof given + 4], log[sizeof given + 4];
    bool is_given = fake_write_temporary(given, input);
    snprintf(made, sizeof made, "%s.so", given);
    snprintf(log, sizeof log, "%s.log", given);
    if (is_given)
        run_script(kind, given, made, log);
    bool is_made = !rename(made, cached) && read_file(cached, output);
    if (!is_made && !read_file(log, output))
        output->data = strdup("cannot run " FAKE_SCRIPT ". Run `make build`.");
    unlink(given);
    unlink(log);
    return is_made;
}
