#include "cuda/downloads.h"

#include "core/threads.h"

static void *serve(void *context) {
    hri_downloads *d = context;
    hri_scope scope;
    hr_status entered = hri_gpu_enter(d->gpu->ordinal, &scope), status = entered;
    pthread_mutex_lock(&d->lock);
    while (status == HR_OK && !hri_outcome_failed(&d->outcome)) {
        if (d->done < d->added) {
            pthread_mutex_unlock(&d->lock);
            status = d->download(d->context, d->done);
            pthread_mutex_lock(&d->lock);
            d->done++;
            pthread_cond_broadcast(&d->changed);
        } else if (d->closed) {
            break;
        } else {
            pthread_cond_wait(&d->changed, &d->lock);
        }
    }
    hri_outcome_note(&d->outcome, status);
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    if (entered == HR_OK)
        hri_gpu_leave(&scope);
    return NULL;
}

void hri_downloads_start(hri_downloads *d, const hri_gpu *gpu, hri_job *job, bool wants_thread,
                         hri_download download, void *context) {
    *d = (hri_downloads){.gpu = gpu, .job = job, .download = download, .context = context};
    pthread_mutex_init(&d->lock, NULL);
    pthread_cond_init(&d->changed, NULL);
    d->threaded = wants_thread && hri_thread_start(&d->thread, serve, d);
}

hr_status hri_downloads_add(hri_downloads *d) {
    if (!d->threaded) {
        d->added++;
        return d->download(d->context, d->done++);
    }
    pthread_mutex_lock(&d->lock);
    d->added++;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return HR_OK;
}

hr_status hri_downloads_await(hri_downloads *d, int64_t pending) {
    for (bool waited = true; waited;) {
        HRI_TRY(hri_job_advance(d->job, 0));
        pthread_mutex_lock(&d->lock);
        hr_status status = hri_outcome_result(&d->outcome);
        waited = status == HR_OK && d->added - d->done > pending;
        if (waited)
            pthread_cond_wait(&d->changed, &d->lock);
        pthread_mutex_unlock(&d->lock);
        HRI_TRY(status);
    }
    return HR_OK;
}

hr_status hri_downloads_finish(hri_downloads *d, hr_status status) {
    if (status == HR_OK)
        status = hri_downloads_await(d, 0);
    if (d->threaded) {
        pthread_mutex_lock(&d->lock);
        hri_outcome_note(&d->outcome, status);
        d->closed = true;
        pthread_cond_broadcast(&d->changed);
        pthread_mutex_unlock(&d->lock);
        pthread_join(d->thread, NULL);
        status = hri_outcome_result(&d->outcome);
    }
    pthread_cond_destroy(&d->changed);
    pthread_mutex_destroy(&d->lock);
    return status;
}
