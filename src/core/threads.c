#include "core/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/cpus.h"
#include "core/portable.h"

/* Waking a thread can take as long as a small job, so one that runs out of work lingers this long.
 */
#define LINGER_NANOSECONDS 200000
#define LOCK_TRIES 2000

/* A call of hri_parallel_for. It is listed while it has seats for more workers. */
typedef struct job {
    struct job *_Atomic next;
    hri_task task;
    void *context;
    int64_t count;
    _Atomic int64_t cursor;
    int seats, seated;
    atomic_int running;
    pthread_cond_t finished;
} job;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    job *_Atomic jobs;
    int started;
    int wanted; /* the seats of all unfinished jobs */
    atomic_int awake;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int thread_count;

static void forget_threads(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pool.jobs = NULL;
    pool.started = pool.wanted = 0;
    pool.awake = 0;
}

static void initialise(void) {
    const char *setting = getenv("HANDRAIL_NUM_THREADS");
    long count = setting ? strtol(setting, NULL, 10) : 0;
    thread_count = (int)hri_min(count < 1 ? hri_usable_cpus() : count, HRI_MAX_THREADS);
    pthread_atfork(NULL, NULL, forget_threads);
}

int hri_thread_count(void) {
    pthread_once(&once, initialise);
    return thread_count;
}

int hri_ready_workers(void) {
    return 1 + hri_idle_cpus(pool.awake);
}

bool hri_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void drain(job *work, int worker) {
    for (int64_t index; (index = atomic_fetch_add(&work->cursor, 1)) < work->count;)
        work->task(work->context, index, worker);
}

static void unlist(const job *work) {
    for (job *_Atomic *link = &pool.jobs; *link; link = &(*link)->next) {
        if (*link == work) {
            *link = work->next;
            return;
        }
    }
}

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* The lock is held for moments, and all the workers want it at once. */
static void lock_pool(void) {
    for (int tries = 0; tries < LOCK_TRIES; tries++, relax())
        if (pthread_mutex_trylock(&pool.lock) == 0)
            return;
    pthread_mutex_lock(&pool.lock);
}

/* Returns with the lock, when a job has a seat. */
static void await_job(void) {
    for (int64_t until = hri_nanoseconds() + LINGER_NANOSECONDS; hri_nanoseconds() < until;
         sched_yield()) {
        if (!pool.jobs)
            continue;
        lock_pool();
        if (pool.jobs)
            return;
        pthread_mutex_unlock(&pool.lock);
    }
    lock_pool();
    pool.awake--;
    while (!pool.jobs)
        pthread_cond_wait(&pool.posted, &pool.lock);
    pool.awake++;
}

static void *serve(void *unused) {
    pool.awake++;
    for (;;) {
        await_job();
        job *work = pool.jobs;
        int worker = ++work->seated;
        work->running++;
        if (work->seated == work->seats)
            unlist(work);
        pthread_mutex_unlock(&pool.lock);
        drain(work, worker);
        lock_pool();
        if (--work->running == 0)
            pthread_cond_signal(&work->finished);
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

void hri_parallel_for(int64_t count, int workers, hri_task task, void *context) {
    int seats = (int)hri_min(hri_min(workers, count), hri_thread_count()) - 1;
    job work = {.task = task, .context = context, .count = count, .seats = seats};
    if (seats < 1) {
        drain(&work, 0);
        return;
    }
    pthread_cond_init(&work.finished, NULL);
    lock_pool();
    pool.wanted += seats;
    pthread_t thread;
    while (pool.started < hri_min(pool.wanted, thread_count) &&
           hri_thread_start(&thread, serve, NULL)) {
        pthread_detach(thread);
        pool.started++;
    }
    work.next = pool.jobs;
    pool.jobs = &work;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.posted);

    drain(&work, 0);
    /* The caller does not yield: on a shared CPU that would cost it a time slice. */
    for (int64_t until = hri_nanoseconds() + LINGER_NANOSECONDS;
         work.running && hri_nanoseconds() < until;)
        relax();

    lock_pool();
    unlist(&work);
    while (work.running)
        pthread_cond_wait(&work.finished, &pool.lock);
    pool.wanted -= seats;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_destroy(&work.finished);
}
