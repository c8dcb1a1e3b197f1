/* Brings a call's results back on a second thread, while the calling one uploads and queues work.
 */
#pragma once

#include "core/job.h"
#include "cuda/driver.h"

/* Completes one part of the result, in the GPU's scope. Parts are numbered as they are added. */
typedef hr_status (*hri_download)(void *context, int64_t part);

typedef struct hri_downloads {
    const hri_gpu *gpu;
    hri_job *job;
    hri_download download;
    void *context;

    bool threaded;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t added, done;
    bool closed;
    hri_outcome outcome;
} hri_downloads;

/* Unless a thread is wanted and can be had, each download happens as it is added.
 * hri_downloads_finish is due afterwards. */
void hri_downloads_start(hri_downloads *d, const hri_gpu *gpu, hri_job *job, bool wants_thread,
                         hri_download download, void *context);

/* The work for the next part has been queued. */
hr_status hri_downloads_add(hri_downloads *d);

/* Waits until at most `pending` parts remain. It reports progress, and fails if the job is stopped
 * or a download has failed. */
hr_status hri_downloads_await(hri_downloads *d, int64_t pending);

/* Waits for all the parts, or after a failure for the one under way. Returns the first failure. */
hr_status hri_downloads_finish(hri_downloads *d, hr_status status);
