#include "cpu/machine/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/call.h"
#include "cpu/machine/stop.h"

typedef struct words {
    char text[600];
} words;

static words position(uint64_t number, const uint32_t shape[3]) {
    words said;
    const uint64_t x = number % shape[0], y = number / shape[0] % shape[1];
    snprintf(said.text, sizeof said.text, "(%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", x, y,
             number / shape[0] / shape[1]);
    return said;
}

static words thread_at(const hri_block *block, uint32_t index) {
    return position(index, block->shown.shape);
}

static words block_at(const hri_block *block, uint64_t number) {
    return position(number, block->shown.grid);
}

static words who(const hr_thread *thread) {
    const hri_block *block = hri_block_of(thread);
    words said;
    snprintf(said.text, sizeof said.text, "%.40s of block %.40s",
             thread_at(block, thread->index).text, block_at(block, block->number).text);
    return said;
}

static words line(const hri_block *block, uint32_t site) {
    const hr_site *place = &block->worker->run->kernel->sites[site];
    words said = {"an unknown line"};
    if (place->file)
        snprintf(said.text, sizeof said.text, "%.500s:%" PRIu32, place->file, place->line);
    return said;
}

/* PTX has no types, so an index counts elements of the size that was accessed. */
static words element(const char *name, uint64_t offset, uint64_t bytes, hr_access access) {
    words said;
    if (bytes == access.element_bytes)
        snprintf(said.text, sizeof said.text, "%.200s", name);
    else
        snprintf(said.text, sizeof said.text, "%.200s[%" PRIu64 "]", name,
                 offset / access.element_bytes);
    return said;
}

static words shared_element(const hri_block *block, uint32_t offset, hr_access access) {
    const hr_region *found = NULL;
    for (const hr_region *each = block->worker->run->kernel->shared; each->name; each++)
        if (each->offset <= offset && (!found || each->offset > found->offset))
            found = each;
    return found ? element(found->name, offset - found->offset, found->bytes, access)
                 : element("shared memory", offset, 0, access);
}

static words global_element(const hri_block *block, uint64_t address, hr_access access) {
    const hri_run *run = block->worker->run;
    const hri_call_array *array =
        run->geometry->call ? hri_call_array_at(run->geometry->call, (void *)address) : NULL;
    if (array && address < (uintptr_t)array->end) {
        const int64_t index = ((char *)address - array->data) / hri_call_element_size(array);
        words said;
        snprintf(said.text, sizeof said.text, "%.200s[%" PRId64 "]", array->name, index);
        return said;
    }
    for (const hr_variable *each = run->kernel->variables; each->symbol; each++)
        if (address - (uintptr_t)each->address < each->bytes)
            return element(each->name, address - (uintptr_t)each->address, each->bytes, access);
    words said;
    snprintf(said.text, sizeof said.text, "address %#" PRIx64, address);
    return said;
}

void hri_report_race(hri_block *block, bool is_shared, uint64_t address, hr_access access,
                     hri_party earlier, hri_party later) {
    const words what = is_shared ? shared_element(block, (uint32_t)address, access)
                                 : global_element(block, address, access);
    char advice[1400] = "Put __syncthreads() between the two, or use an atomic.";
    if (earlier.block != later.block)
        snprintf(advice, sizeof advice,
                 "Blocks run in any order. Use an atomic, or a second launch.");
    else if (block->crossed[0] != block->crossed[1])
        snprintf(advice, sizeof advice,
                 "Before that, some threads waited at %s while others waited at %s. Check that all "
                 "threads reach the same barriers, and that one lies between the two.",
                 line(block, block->crossed[0]).text, line(block, block->crossed[1]).text);
    hri_set_error("Two threads race on %s, in %s memory:\n"
                  "  thread %s of block %s %s it at %s\n  thread %s of block %s %s it at %s\n%s",
                  what.text, is_shared ? "shared" : "global", thread_at(block, earlier.thread).text,
                  block_at(block, earlier.block).text, earlier.deed, line(block, earlier.site).text,
                  thread_at(block, later.thread).text, block_at(block, later.block).text,
                  later.deed, line(block, later.site).text, advice);
    hri_worker_fail(block->worker, HR_ERROR_RACE);
}

void hri_report_any_unwritten(hri_block *block) {
    const hri_unwritten *read = &block->unwritten;
    if (!read->thread)
        return;
    hri_set_error("Thread %s read %s at %s, which nothing has written. Shared memory starts with "
                  "arbitrary values, so write it first.",
                  who(read->thread).text, shared_element(block, read->offset, read->access).text,
                  line(block, read->access.site).text);
    hri_worker_fail(block->worker, HR_ERROR_RACE);
}

/* What follows a read of unwritten memory may be only its effect. */
static _Noreturn void fail(hri_block *block, hr_status status) {
    hri_report_any_unwritten(block);
    hri_worker_fail(block->worker, status);
}

void hri_report_outside_shared(hr_thread *thread, uint32_t offset, hr_access access) {
    hri_block *block = hri_block_of(thread);
    fail(block,
         HRI_FAIL(HR_ERROR_BOUNDS,
                  "Thread %s accessed byte %" PRId32 " of shared memory at %s, and the block has "
                  "%" PRIu32 ". Check the index, and the launch's shared bytes.",
                  who(thread).text, (int32_t)(offset - HR_RESERVED_SHARED),
                  line(block, access.site).text, block->shown.shared_bytes));
}

static _Noreturn void fail_in_memory(hr_thread *thread, uint32_t site, const char *deed,
                                     const char *advice) {
    hri_block *block = hri_block_of(thread);
    fail(block, HRI_FAIL(HR_ERROR_MEMORY_FAULT, "%s: Thread %s %s at %s. %s",
                         block->worker->run->kernel->name, who(thread).text, deed,
                         line(block, site).text, advice));
}

void hri_report_misaligned(hr_thread *thread, uint64_t address, hr_access access) {
    char deed[96];
    snprintf(deed, sizeof deed, "accessed %d bytes at the misaligned address %#" PRIx64,
             access.bytes, address);
    fail_in_memory(thread, access.site, deed,
                   "A GPU needs an address to be a multiple of the access's size.");
}

void hri_report_absence(const hr_thread *waiter, const hr_thread *absent) {
    hri_block *block = hri_block_of(waiter);
    const bool is_in_warp = hri_warp_of(waiter)->waiting[HR_MEETS] >> waiter->lane & 1;
    char other[700] = "too few threads arrive";
    if (absent && hri_warp_of(absent)->live >> absent->lane & 1)
        snprintf(other, sizeof other, "thread %.40s waits at %s",
                 thread_at(block, absent->index).text, line(block, absent->site).text);
    else if (absent)
        snprintf(other, sizeof other, "thread %.40s has ended without reaching it",
                 thread_at(block, absent->index).text);
    fail(block,
         HRI_FAIL(HR_ERROR_RACE, "Thread %s waits at the %s at %s, but %s. %s", who(waiter).text,
                  is_in_warp ? "warp operation" : "barrier", line(block, waiter->site).text, other,
                  is_in_warp ? "Every lane of the mask must reach it, with that mask."
                             : "Move the barrier out of code that only some threads run."));
}

void hri_report_bad_barrier(const hr_thread *thread, uint64_t number, uint64_t expected) {
    hri_block *block = hri_block_of(thread);
    fail(block, HRI_FAIL(HR_ERROR_RACE,
                         "Thread %s uses barrier %" PRIu64 " for %" PRIu64 " threads at %s. The "
                         "number must be below 16, and the count a multiple of 32 on which all "
                         "agree.",
                         who(thread).text, number, expected, line(block, thread->site).text));
}

void hri_report_bad_mask(const hr_thread *thread) {
    hri_block *block = hri_block_of(thread);
    fail(block, HRI_FAIL(HR_ERROR_RACE,
                         "Thread %s reached the warp operation at %s with the mask 0x%08" PRIx32
                         ", which leaves out its own lane. Only the mask's lanes may run it.",
                         who(thread).text, line(block, thread->site).text, thread->mask));
}

void hri_report_bad_free(hr_thread *thread, uint32_t site, const void *address) {
    char deed[64];
    snprintf(deed, sizeof deed, "freed %p", address);
    fail_in_memory(thread, site, deed, "A kernel may free only what a kernel allocated, and once.");
}

void hri_report_failure(hr_thread *thread, uint32_t site, hr_failure failure) {
    hri_block *block = hri_block_of(thread);
    switch (failure) {
    case HR_STACK_OVERFLOW:
        fail_in_memory(thread, site, "overflowed its stack", "Check that the recursion ends.");
    case HR_BAD_CALL:
        fail_in_memory(thread, site, "called through a bad pointer",
                       "It must point to a __device__ function of that type.");
    case HR_BAD_LOCAL:
        fail_in_memory(thread, site, "made an invalid access to local memory",
                       "Check the index and the alignment.");
    case HR_TRAP:
        break;
    }
    fail(block, HRI_FAIL(HR_ERROR_DEVICE, "Thread %s trapped at %s.", who(thread).text,
                         line(block, site).text));
}

void hri_report_assertion(hr_thread *thread, uint32_t site, const char *text) {
    hri_block *block = hri_block_of(thread);
    fail(block, HRI_FAIL(HR_ERROR_DEVICE, "Thread %s failed the assertion `%.600s` at %s.",
                         who(thread).text, text, line(block, site).text));
}

void hri_report_fault(hri_worker *worker) {
    hri_block *block = worker->running;
    const char *name = worker->run->kernel->name;
    if (!block)
        hri_worker_fail(worker, HRI_FAIL(HR_ERROR_MEMORY_FAULT, "%s damaged memory.", name));
    char address[40] = "";
    if (worker->fault_address)
        snprintf(address, sizeof address, " at %p", worker->fault_address);
    fail(block, HRI_FAIL(HR_ERROR_MEMORY_FAULT,
                         "%s: Block %s made an invalid memory access%s. Check its pointers and "
                         "indices.",
                         name, block_at(block, block->number).text, address));
}
