/* The failures of a kernel, in words. Each leaves for the worker's landing. */
#pragma once

#include "cpu/machine/state.h"

/* Clang counts this, unlike _Noreturn, as part of the type of a service. */
#define HRI_LEAVES __attribute__((noreturn))

/* One side of a race. */
typedef struct hri_party {
    uint64_t block;
    uint32_t thread, site;
    const char *deed; /* such as "read" */
} hri_party;

/* `address` is an offset, if the memory is shared. */
HRI_LEAVES void hri_report_race(hri_block *block, bool is_shared, uint64_t address,
                                hr_access access, hri_party earlier, hri_party later);

/* Returns if the block has made no such read. */
void hri_report_any_unwritten(hri_block *block);

HRI_LEAVES void hri_report_outside_shared(hr_thread *thread, uint32_t offset, hr_access access);
HRI_LEAVES void hri_report_misaligned(hr_thread *thread, uint64_t address, hr_access access);

/* `absent` has exited, or waits elsewhere, or is NULL if the barrier expects more than there are.
 */
HRI_LEAVES void hri_report_absence(const hr_thread *waiter, const hr_thread *absent);

HRI_LEAVES void hri_report_bad_barrier(const hr_thread *thread, uint64_t number, uint64_t expected);
HRI_LEAVES void hri_report_bad_mask(const hr_thread *thread);
HRI_LEAVES void hri_report_bad_free(hr_thread *thread, uint32_t site, const void *address);
HRI_LEAVES void hri_report_failure(hr_thread *thread, uint32_t site, hr_failure failure);
HRI_LEAVES void hri_report_assertion(hr_thread *thread, uint32_t site, const char *text);

/* For a worker that has landed after a signal. */
HRI_LEAVES void hri_report_fault(hri_worker *worker);
