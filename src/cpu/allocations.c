#include "cpu/allocations.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right) {
    const hri_cpu_allocation *a = left, *b = right;
    if ((uintptr_t)a->begin < (uintptr_t)b->begin)
        return -((uintptr_t)b->begin - (uintptr_t)a->begin >= a->bytes);
    return (uintptr_t)a->begin - (uintptr_t)b->begin >= b->bytes;
}

static bool record(hri_cpu_allocation allocation) {
    hri_cpu_allocation *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    *kept = allocation;
    pthread_mutex_lock(&lock);
    hri_cpu_allocation *const *node = tsearch(kept, &tree, compare);
    const bool is_new = node && *node == kept;
    pthread_mutex_unlock(&lock);
    if (!is_new)
        free(kept);
    return is_new; // NOLINT(clang-analyzer-unix.Malloc): the tree has it
}

/* It is mapped, and not from the heap, so that a use after the free cannot damage the heap. */
void *hri_cpu_allocate(size_t bytes, hri_memory_type memory) {
    char *begin = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (begin == MAP_FAILED)
        return NULL;
    if (record((hri_cpu_allocation){begin, bytes, memory, false}))
        return begin;
    munmap(begin, bytes);
    return NULL;
}

bool hri_cpu_register(void *begin, size_t bytes) {
    return record((hri_cpu_allocation){begin, bytes, HRI_PINNED, true});
}

/* It needs the lock. */
static hri_cpu_allocation *find(const void *address) {
    hri_cpu_allocation *const *node =
        tfind(&(hri_cpu_allocation){.begin = (char *)address, .bytes = 1}, &tree, compare);
    return node ? *node : NULL;
}

bool hri_cpu_release(void *begin) {
    pthread_mutex_lock(&lock);
    hri_cpu_allocation *found = find(begin);
    found = found && found->begin == begin ? found : NULL;
    if (found)
        tdelete(found, &tree, compare);
    pthread_mutex_unlock(&lock);
    if (!found)
        return false;
    if (!found->is_registered)
        munmap(begin, found->bytes);
    free(found);
    return true;
}

hri_cpu_allocation hri_cpu_allocation_of(const void *address) {
    pthread_mutex_lock(&lock);
    const hri_cpu_allocation *found = find(address);
    const hri_cpu_allocation copy = found ? *found : (hri_cpu_allocation){.memory = HRI_PAGEABLE};
    pthread_mutex_unlock(&lock);
    return copy;
}

static bool is_on_own_stack(const char *address) {
    static _Thread_local void *lowest;
    static _Thread_local size_t bytes;
    pthread_attr_t attributes;
    if (!lowest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &bytes);
        pthread_attr_destroy(&attributes);
    }
    /* With no limit on the stack, its range also holds the heap. */
    return (uintptr_t)address - (uintptr_t)lowest < bytes &&
           (uintptr_t)address > (uintptr_t)__builtin_frame_address(0);
}

static bool is_mapped(const char *address) {
    const uintptr_t page = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    return msync((void *)page, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

/* Any other host memory passes, since it may be an array that an earlier call was given. */
hr_status hri_cpu_locate(int gpu, const char *name, const char *address, hri_memory_type *memory) {
    (void)gpu;
    *memory = hri_cpu_allocation_of(address).memory;
    if (*memory == HRI_PAGEABLE)
        *memory = hri_cpu_allocation_of(address - 1).memory;
    if (*memory == HRI_PAGEABLE &&
        (is_on_own_stack(address) || !(is_mapped(address) || is_mapped(address - 1))))
        return HRI_REFUSE("%s is not in memory that a kernel can reach.", name);
    return HR_OK;
}
