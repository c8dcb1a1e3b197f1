/* Runs a kernel on the CPU device's machine, src/cpu/machine, which is compiled into this library.
 * Each access to global memory comes here first, to be checked against the fake's allocations. */
#include "fake_cuda/driver/module.h"

#include <stdio.h>

#include "core/threads.h"
#include "cpu/machine/launch.h"

enum { WINDOWS = 8 };

static struct {
    const hr_kernel *kernel;
    bool checks_races;
    hr_services machine;
    struct {
        uint64_t start, bytes;
    } windows[WINDOWS]; /* memory known to be fine to touch */
    unsigned next_window;
} run;

/* In place of src/core/threads.c. The thread that holds the fake's lock runs all the blocks. */
int hri_thread_count(void) {
    return 1;
}

void hri_parallel_for(int64_t count, int workers, hri_task task, void *context) {
    (void)workers;
    for (int64_t index = 0; index < count; index++)
        task(context, index, 0);
}

static const char *describe(const hr_thread *thread, hr_access access) {
    static char text[512];
    const uint32_t *own = thread->id, *block = thread->block->id;
    const hr_site site = run.kernel->sites[access.site];
    snprintf(text, sizeof text, "thread (%u, %u, %u) of block (%u, %u, %u) of %s at %s:%u", own[0],
             own[1], own[2], block[0], block[1], block[2], run.kernel->name,
             site.file ? site.file : "?", site.line);
    return text;
}

static bool holds(uint64_t start, uint64_t bytes, uint64_t address, uint64_t size) {
    return address - start < bytes && size <= bytes - (address - start);
}

static void check_alignment(hr_thread *thread, uint64_t address, hr_access access) {
    if (address & (access.bytes - 1U)) {
        fake_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s: misaligned access",
                   describe(thread, access));
        run.machine.fail(thread, access.site, HR_TRAP);
    }
}

static char *reach(hr_thread *thread, uint64_t address, uint64_t bytes, hr_access access) {
    char *host = (char *)address;
    const hr_block *shown = thread->block;
    check_alignment(thread, address, access);
    for (int i = 0; i < WINDOWS; i++)
        if (holds(run.windows[i].start, run.windows[i].bytes, address, bytes))
            return host;
    if (holds((uintptr_t)thread->stack, shown->stack_bytes, address, bytes) ||
        holds(shown->grid_workspace, 2 * sizeof(uint32_t), address, bytes) ||
        holds((uintptr_t)shown->parameters, run.kernel->parameter_bytes, address, bytes))
        return host;
    const fake_block *block = fake_reach(describe(thread, access), host, bytes, false);
    if (!block)
        run.machine.fail(thread, access.site, HR_TRAP);
    const unsigned slot = run.next_window++ % WINDOWS;
    run.windows[slot].start = (uintptr_t)block->start;
    run.windows[slot].bytes = block->bytes;
    return host;
}

/* As on a GPU, where a race is no fault. */
static char *reach_shared(hr_thread *thread, uint64_t address, hr_access access) {
    const hr_block *block = thread->block;
    const uint32_t offset = (uint32_t)address;
    check_alignment(thread, offset, access);
    if (!holds(0, HR_RESERVED_SHARED + block->shared_bytes, offset, access.bytes)) {
        fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s went outside shared memory",
                   describe(thread, access));
        run.machine.fail(thread, access.site, HR_TRAP);
    }
    return block->shared + offset;
}

static char *write_shared(hr_thread *thread, uint64_t address, hr_access access,
                          const void *value) {
    (void)value;
    return reach_shared(thread, address, access);
}

#define GENERIC(deed, ...)                                                                      \
    const hr_block *block = thread->block;                                                      \
    const uint64_t offset = address - (uintptr_t)block->shared;                                 \
    return offset < HR_SHARED_WINDOW ? block->services.shared.deed(thread, offset, __VA_ARGS__) \
                                     : reach(thread, address, access.bytes, access)

static char *read_generic(hr_thread *thread, uint64_t address, hr_access access) {
    GENERIC(read, access);
}

static char *write_generic(hr_thread *thread, uint64_t address, hr_access access,
                           const void *value) {
    GENERIC(write, access, value);
}

static char *update_generic(hr_thread *thread, uint64_t address, hr_access access) {
    GENERIC(update, access);
}

static void copy(hr_thread *thread, uint32_t to, uint64_t from, uint32_t filled, hr_access access) {
    if (filled)
        reach(thread, from, filled < access.bytes ? filled : access.bytes, access);
    run.machine.copy(thread, to, from, filled, access);
}

static void *allocate(hr_thread *thread, uint64_t bytes) {
    (void)thread;
    void *address = NULL;
    fake_block *block = fake_map(FAKE_DEVICE, fake_running()->device, NULL, bytes);
    if (block) {
        block->uncounted = true;
        fake_activate(block);
        address = block->start;
    }
    return address;
}

static void release(hr_thread *thread, uint32_t site, void *address) {
    fake_block *block = fake_block_near(address);
    if (address && !(block && block->start == address && block->uncounted && block->usable)) {
        fake_fault(CUDA_ERROR_LAUNCH_FAILED, "%s freed %p", run.kernel->name, address);
        run.machine.fail(thread, site, HR_TRAP);
    }
    if (address)
        fake_free(block);
    memset(run.windows, 0, sizeof run.windows);
}

static void begin(hr_block *block) {
    fake_fill_garbage(block->shared + HR_RESERVED_SHARED, block->shared_bytes);
    hr_services *services = &block->services;
    if (services->generic.read == read_generic) /* from an earlier block */
        return;
    run.machine = *services;
    services->generic = (hr_space){read_generic, write_generic, update_generic};
    services->copy = copy;
    services->allocate = allocate;
    services->free = release;
    if (!run.checks_races)
        services->shared = (hr_space){reach_shared, write_shared, reach_shared};
}

/* A frame starts with where to resume. */
static hr_wait resume(hr_thread *thread, char *frame) {
    if (thread->index == 0 && *(uint32_t *)frame == 0)
        begin(thread->block);
    return run.kernel->resume(thread, frame);
}

void fake_run_grid(const fake_function *function, const hr_kernel *kernel, fake_dim3 grid,
                   fake_dim3 block, unsigned shared_bytes, char *parameters) {
    memset(&run, 0, sizeof run);
    run.kernel = kernel;
    run.checks_races = function->must_not_race;
    hr_kernel watched = *kernel;
    watched.run_block = NULL;
    watched.resume = resume;
    watched.returns_early |= !run.checks_races;
    void *values[FAKE_MAX_PARAMETERS];
    for (unsigned i = 0; i < function->parameter_count; i++)
        values[i] = parameters + function->parameters[i].offset;
    const hri_loaded_kernel loaded = {.function = &watched, .most_shared = FAKE_SHARED_OPT_IN};
    const hri_geometry geometry = {.grid = {grid.x, grid.y, grid.z},
                                   .block = {block.x, block.y, block.z},
                                   .shared = shared_bytes,
                                   .checked = true}; /* so that every access is offered */
    if (hri_cpu_launch(&loaded, &geometry, NULL, values) != HR_OK)
        fake_fault(CUDA_ERROR_LAUNCH_FAILED, "%s: %s", kernel->name, hr_last_error());
}
