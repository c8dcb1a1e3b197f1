#include "cpu/machine/launch.h"

#include <fenv.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "core/clock.h"
#include "core/threads.h"
#include "cpu/machine/block.h"
#include "cpu/machine/copies.h"
#include "cpu/machine/heap.h"
#include "cpu/machine/history.h"
#include "cpu/machine/print.h"
#include "cpu/machine/races.h"
#include "cpu/machine/report.h"
#include "cpu/machine/stop.h"

/* More than the largest GPU holds at once, so blocks that wait for each other there do here too. */
#define MOST_RESIDENT_THREADS (1 << 19)
#define MOST_RESIDENT_BLOCKS 8192
#define BATCH_THREADS 16384
/* For recursion. A GPU gives 1 KiB unless it is asked for more. */
#define SPARE_STACK_BYTES (256 << 10)
#define HOST_STACK_MARGIN (128 << 10)
#define EAGER_NANOSECONDS 500000

/* ---- A worker ---- */

/* Blocks start in order, so one that waits for an earlier block never waits in vain. */
static bool begin_block(hri_worker *worker) {
    hri_run *run = worker->run;
    if (worker->next_block == worker->last_block) {
        const uint64_t first = atomic_fetch_add(&run->next_block, run->batch);
        if (first >= run->block_count)
            return false;
        worker->next_block = first;
        worker->last_block =
            first + run->batch < run->block_count ? first + run->batch : run->block_count;
    }
    if (worker->next_block > run->failed_block)
        return false;
    hri_block_begin(worker, worker->next_block++);
    return true;
}

/* Gives each resident block a turn. Gives how many are left. */
static int64_t run_resident(hri_worker *worker) {
    int64_t left = 0;
    for (hri_block **link = &worker->resident, *block; (block = *link);) {
        if (hri_block_run(block)) {
            *link = block->next;
            block->next = worker->spare;
            worker->spare = block;
        } else {
            link = &block->next;
            left++;
        }
    }
    return left;
}

static void run_blocks(hri_worker *worker) {
    for (int64_t before = 0; worker->resident || begin_block(worker);) {
        const int64_t left = run_resident(worker);
        const bool is_stuck = left > 0 && left >= before;
        before = left;
        if (!is_stuck)
            continue;
        /* They wait for a block that another worker has, or that none has yet. */
        sched_yield();
        const int64_t most =
            hri_min(MOST_RESIDENT_BLOCKS, MOST_RESIDENT_THREADS / worker->resident->thread_count);
        while (before < hri_min(2 * left, most) && begin_block(worker))
            before++;
    }
}

static uintptr_t stack_floor(void) {
    static _Thread_local uintptr_t floor;
    pthread_attr_t attributes;
    if (floor || pthread_getattr_np(pthread_self(), &attributes) != 0)
        return floor;
    void *low;
    size_t bytes;
    if (pthread_attr_getstack(&attributes, &low, &bytes) == 0)
        floor = (uintptr_t)low + (uintptr_t)hri_min(HOST_STACK_MARGIN, (int64_t)bytes / 4);
    pthread_attr_destroy(&attributes);
    return floor;
}

static void run_guarded(hri_worker *worker) {
    switch (sigsetjmp(worker->landing, 0)) {
    case 0:
        if (!hri_worker_set_own(worker))
            hri_worker_need(worker, NULL, sizeof(void *));
        run_blocks(worker);
        break;
    case HRI_FAULTED:
        hri_worker_set_own(NULL);
        hri_report_fault(worker);
    default:
        break;
    }
}

/* Only the thread that launched can learn of Ctrl-C, so it must be the last to leave. */
static void await_others(hri_run *run) {
    for (const int64_t start = hri_nanoseconds(); run->busy > 0;) {
        if (hri_nanoseconds() - start < EAGER_NANOSECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        hri_run_look_for_interrupt(run);
    }
}

static void work(void *context, int64_t task, int number) {
    (void)task;
    hri_run *run = context;
    hri_worker worker = {.run = run, .number = number}, *outer = hri_worker_own();
    worker.stack_floor = run->kernel->recurses ? stack_floor() : 0;
    if (number == 0)
        run->has_caller = true;
    run->busy++;
    fenv_t modes;
    fegetenv(&modes);
    fesetenv(FE_DFL_ENV);
    run_guarded(&worker);
    hri_worker_set_own(outer);
    fesetenv(&modes);
    hri_blocks_free(worker.resident);
    hri_blocks_free(worker.spare);
    hri_history_free_pages(&worker);
    free(worker.turns);
    free(worker.text);
    run->busy--;
    if (number == 0)
        await_others(run);
    while (!run->has_caller) /* or this one could take the task that is left for it */
        sched_yield();
}

/* ---- A launch ---- */

static void poll_for_stop(hr_thread *thread) {
    hri_block *block = hri_block_of(thread);
    /* A loop may be endless because of what it read. */
    if (block->unwritten.thread && ++block->unwritten.polls > 10000)
        hri_report_any_unwritten(block);
    hri_worker_poll(block->worker);
}

static hr_block model_block(const hr_kernel *kernel, const hri_geometry *geometry) {
    static _Atomic uint64_t launches;
    hr_block model = {
        .services = {hri_shared_space, hri_generic_space, poll_for_stop, hri_report_failure,
                     hri_report_assertion, hri_report_misaligned, hri_nanoseconds, hri_print,
                     hri_heap_allocate, hri_heap_free, hri_copies_add, hri_copies_commit,
                     hri_copies_await},
        .offsets = kernel->offsets,
        .watch = geometry->checked ? UINT64_MAX : 0,
        .stack_bytes = kernel->stack_bytes + (kernel->recurses ? SPARE_STACK_BYTES : 0),
        .grid_number = ++launches,
        .dynamic_shared_bytes = (uint32_t)geometry->shared,
        .shared_bytes = kernel->static_shared_bytes + (uint32_t)geometry->shared,
        .workers = (uint32_t)hri_thread_count(),
    };
    for (int axis = 0; axis < 3; axis++) {
        model.shape[axis] = (uint32_t)geometry->block[axis];
        model.grid[axis] = (uint32_t)geometry->grid[axis];
    }
    return model;
}

static bool can_loop(const hr_kernel *kernel, const char *parameters) {
    for (const hr_region *each = kernel->aligned; each->name; each++)
        if ((uint8_t)parameters[each->offset] % each->bytes)
            return false;
    return kernel->run_block;
}

static void divide(hri_run *run) {
    const int64_t *grid = run->geometry->grid, *block = run->geometry->block;
    const int64_t blocks = grid[0] * grid[1] * grid[2], threads = block[0] * block[1] * block[2];
    /* The history of global memory has one clock. */
    run->workers = run->model.watch ? 1 : (int)hri_min(hri_thread_count(), blocks);
    run->block_count = (uint64_t)blocks;
    const int64_t batch = hri_min(BATCH_THREADS / threads, blocks / run->workers / 8);
    run->batch = run->kernel->spins ? 1 : (uint64_t)hri_max(batch, 1);
}

hr_status hri_cpu_launch(const hri_loaded_kernel *loaded, const hri_geometry *geometry,
                         void *stream, void **values) {
    (void)stream;
    const hr_kernel *kernel = loaded->function;
    if (geometry->shared > loaded->most_shared - loaded->static_shared)
        return HRI_REFUSE("The launch has more shared memory than the limit of %d bytes.",
                          loaded->most_shared);
    const size_t bytes = (size_t)kernel->parameter_bytes / 128 * 128 + 128;
    char *parameters = aligned_alloc(128, bytes);
    if (!parameters)
        return HRI_NO_MEMORY(bytes, "a kernel's arguments");
    for (const hr_region *each = kernel->parameters; each->name; each++)
        memcpy(parameters + each->offset, *values++, each->bytes);
    /* As cooperative groups expect it: its size, and the count of a barrier for the grid. */
    uint32_t workspace[2] = {sizeof workspace, 0};
    hri_run run = {.kernel = kernel,
                   .geometry = geometry,
                   .model = model_block(kernel, geometry),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .failed_block = UINT64_MAX};
    run.model.parameters = parameters;
    run.model.grid_workspace = (uintptr_t)workspace;
    run.is_loop = !geometry->checked && can_loop(kernel, parameters);
    divide(&run);
    hri_parallel_for(run.workers, run.workers, work, &run);
    hri_print_flush(&run);
    free(parameters);
    return run.status == HR_OK ? HR_OK : HRI_FAIL(run.status, "%s", run.message);
}
