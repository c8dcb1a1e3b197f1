#include "c/failures/load.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "c/check.h"
#include "c/failures/redirect.h"

static atomic_int pretended;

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
