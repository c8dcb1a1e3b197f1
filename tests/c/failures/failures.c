#include "c/failures/failures.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "c/check.h"
#include "c/failures/load.h"
#include "c/failures/redirect.h"

enum { CUDA_ERROR_UNKNOWN = 999 };

static _Atomic failure_kind armed = FAILURE_KINDS;
static atomic_int countdown;
static const char *_Atomic failed = "";
static _Atomic int64_t blocks, mappings;

static bool refuse(failure_kind kind, const char *function) {
    if (armed != kind)
        return false;
    int left = --countdown;
    if (left == 0)
        failed = function;
    return left == 0 || (left < 0 && (kind == FAIL_ALLOCATIONS || kind == FAIL_LIBRARIES));
}

bool failures_refuse_allocation(const char *function) {
    if (!refuse(FAIL_ALLOCATION, function) && !refuse(FAIL_ALLOCATIONS, function))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    blocks += block != NULL;
    return block;
}

static void *own_malloc(size_t bytes) {
    return failures_refuse_allocation("malloc") ? NULL : counted(malloc(bytes));
}

static void *own_calloc(size_t count, size_t size) {
    return failures_refuse_allocation("calloc") ? NULL : counted(calloc(count, size));
}

static void *own_aligned_alloc(size_t alignment, size_t bytes) {
    return failures_refuse_allocation("aligned_alloc") ? NULL
                                                       : counted(aligned_alloc(alignment, bytes));
}

static void *own_reallocarray(void *block, size_t count, size_t size) {
    if (failures_refuse_allocation("realloc"))
        return NULL;
    return block ? reallocarray(block, count, size) : counted(reallocarray(NULL, count, size));
}

static void *own_realloc(void *block, size_t bytes) {
    return own_reallocarray(block, 1, bytes);
}

static char *own_strdup(const char *text) {
    return failures_refuse_allocation("strdup") ? NULL : counted(strdup(text));
}

static void own_free(void *block) {
    blocks -= block != NULL;
    free(block);
}

static void *own_mmap(void *at, size_t bytes, int rights, int flags, int file, off_t offset) {
    if (failures_refuse_allocation("mmap"))
        return MAP_FAILED;
    void *mapping = mmap(at, bytes, rights, flags, file, offset);
    mappings += mapping != MAP_FAILED;
    return mapping;
}

static int own_mprotect(void *at, size_t bytes, int rights) {
    return failures_refuse_allocation("mprotect") ? -1 : mprotect(at, bytes, rights);
}

static int own_munmap(void *at, size_t bytes) {
    mappings--;
    return munmap(at, bytes);
}

static DIR *own_opendir(const char *path) {
    return failures_refuse_allocation("opendir") ? NULL : opendir(path);
}

static int own_pthread_key_create(pthread_key_t *key, void (*destroy)(void *)) {
    return failures_refuse_allocation("pthread_key_create") ? ENOMEM
                                                            : pthread_key_create(key, destroy);
}

static int own_pthread_setspecific(pthread_key_t key, const void *value) {
    return failures_refuse_allocation("pthread_setspecific") ? ENOMEM
                                                             : pthread_setspecific(key, value);
}

static int own_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*run)(void *), void *argument) {
    return refuse(FAIL_THREAD, "pthread_create") || refuse(FAIL_ALLOCATIONS, "pthread_create")
               ? EAGAIN
               : pthread_create(thread, attributes, run, argument);
}

/* A file that exists and is no library leaves a reason in dlerror. */
static void *own_dlopen(const char *path, int flags) {
    return dlopen(refuse(FAIL_LIBRARIES, "dlopen") ? "/dev/null" : path, flags);
}

void failures_install(void) {
#define OWN(function) REDIRECTION(function, own_##function)
    static const redirection list[] = {
        OWN(malloc),
        OWN(calloc),
        OWN(aligned_alloc),
        OWN(realloc),
        OWN(reallocarray),
        OWN(strdup),
        OWN(free),
        OWN(mmap),
        OWN(mprotect),
        OWN(munmap),
        OWN(opendir),
        OWN(dlopen),
        OWN(pthread_create),
        OWN(pthread_key_create),
        OWN(pthread_setspecific),
    };
#undef OWN
    CHECK(failures_redirect(list, COUNT_OF(list)) > 0);
    failures_pretend_load(0);
}

void failures_arm(failure_kind kind, int nth) {
    failed = "";
    countdown = nth;
    armed = kind;
    if (kind >= FAIL_CUDA)
        fake_cuda_fail(kind == FAIL_NVRTC ? "nvrtc*" : NULL, nth,
                       kind == FAIL_CUDA_OTHERWISE ? CUDA_ERROR_UNKNOWN : 0);
}

const char *failures_disarm(void) {
    const char *function = armed >= FAIL_CUDA ? fake_cuda_failed_call() : failed;
    armed = FAILURE_KINDS;
    fake_cuda_fail(NULL, 0, 0);
    return function;
}

int64_t failures_blocks(void) {
    return blocks;
}

int64_t failures_mappings(void) {
    return mappings;
}
