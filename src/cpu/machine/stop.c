#include "cpu/machine/stop.h"

#include <stdio.h>

#include "core/clock.h"
#include "cpu/machine/signals.h"

#define INTERRUPT_NANOSECONDS 50000000
#define GRACE_NANOSECONDS 200000000
#define FUEL 1024

bool (*_Atomic hri_cpu_is_interrupted)(void);

/* A signal handler reads it, and a thread's first use of a _Thread_local may allocate. */
static pthread_key_t own;
static atomic_bool has_key;

static bool make_key(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    has_key = has_key || pthread_key_create(&own, NULL) == 0;
    pthread_mutex_unlock(&lock);
    return has_key;
}

hri_worker *hri_worker_own(void) {
    return has_key ? pthread_getspecific(own) : NULL;
}

bool hri_worker_set_own(hri_worker *worker) {
    return (has_key || make_key()) && pthread_setspecific(own, worker) == 0;
}

bool hri_cpu_is_in_kernel(void) {
    return hri_worker_own();
}

void hri_cpu_abandon_kernel(const void *address) {
    hri_worker *worker = hri_worker_own();
    worker->fault_address = address;
    siglongjmp(worker->landing, HRI_FAULTED);
}

void hri_run_note(hri_run *run, uint64_t block, hr_status status) {
    pthread_mutex_lock(&run->lock);
    const bool is_interrupt = status == HR_ERROR_CANCELLED;
    if (run->status == HR_OK || is_interrupt)
        run->deadline = is_interrupt ? 0 : hri_nanoseconds() + GRACE_NANOSECONDS;
    if (block < run->failed_block || is_interrupt) {
        run->failed_block = block;
        run->status = status;
        snprintf(run->message, sizeof run->message, "%s", hr_last_error());
    }
    pthread_mutex_unlock(&run->lock);
}

void hri_worker_fail(hri_worker *worker, hr_status status) {
    hri_run_note(worker->run, worker->running ? worker->running->number : 0, status);
    siglongjmp(worker->landing, HRI_STOPPED);
}

void *hri_worker_need(hri_worker *worker, void *memory, size_t bytes) {
    if (!memory)
        hri_worker_fail(worker, HRI_NO_MEMORY(bytes, "a kernel on the CPU"));
    return memory;
}

void hri_run_look_for_interrupt(hri_run *run) {
    /* It outlasts a launch, since host code may make short ones for ever. */
    static _Thread_local int64_t asked_at;
    bool (*const is_interrupted)(void) = hri_cpu_is_interrupted;
    if (!is_interrupted || hri_nanoseconds() - asked_at < INTERRUPT_NANOSECONDS)
        return;
    hri_worker *worker = hri_worker_own();
    hri_worker_set_own(NULL);
    const bool stops = is_interrupted();
    hri_worker_set_own(worker);
    if (stops)
        hri_run_note(run, 0, HRI_FAIL(HR_ERROR_CANCELLED, "The kernel was interrupted."));
    else
        asked_at = hri_nanoseconds();
}

void hri_worker_poll(hri_worker *worker) {
    hri_run *run = worker->run;
    worker->running->shown.fuel = FUEL;
    if (worker->number == 0)
        hri_run_look_for_interrupt(run);
    if (run->failed_block != UINT64_MAX &&
        (run->failed_block <= worker->running->number || hri_nanoseconds() > run->deadline))
        siglongjmp(worker->landing, HRI_STOPPED);
}
