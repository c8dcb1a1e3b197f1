/* The process's worker threads. They start on first use, and again in a forked child. */
#pragma once

#include <pthread.h>

#include "core/status.h"

#define HRI_MAX_THREADS 256

/* HANDRAIL_NUM_THREADS, or else the CPUs that this process may use. */
HRI_EXPORT int hri_thread_count(void);

/* How many workers could start just now with a CPU each, the caller among them. */
int hri_ready_workers(void);

typedef void (*hri_task)(void *context, int64_t index, int worker);

/* Runs task for each index in [0, count), handed out in order, and returns when all have ended.
 * `worker` is below `workers`, and no two threads of one call share it; the caller is worker 0.
 * It cannot fail: without other threads the caller does everything. Calls may run concurrently. */
void hri_parallel_for(int64_t count, int workers, hri_task task, void *context);

/* pthread_create with asynchronous signals blocked, so that they go to the program's threads. */
bool hri_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
