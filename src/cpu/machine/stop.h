/* How a launch ends early: by a failure in one of its blocks, a memory fault, or Ctrl-C. */
#pragma once

#include "cpu/machine/state.h"

/* Why a worker has come back to its landing. */
enum { HRI_STOPPED = 1, HRI_FAULTED };

/* The worker that this thread is just now, or NULL. */
hri_worker *hri_worker_own(void);

bool hri_worker_set_own(hri_worker *worker);

/* Keeps this thread's message. The earliest block's failure wins, so that runs agree. */
void hri_run_note(hri_run *run, uint64_t block, hr_status status);

/* Notes a failure of the running block, and leaves for the worker's landing. */
_Noreturn void hri_worker_fail(hri_worker *worker, hr_status status);

/* Gives `memory`, or fails if it is NULL. */
void *hri_worker_need(hri_worker *worker, void *memory, size_t bytes);

/* Notes an interrupt, if there is one. Only for the thread that launched. */
void hri_run_look_for_interrupt(hri_run *run);

/* Leaves for the landing, if the launch is to stop. */
void hri_worker_poll(hri_worker *worker);
