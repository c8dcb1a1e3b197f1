#include "cuda/reports.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/clock.h"
#include "cuda/stream.h"

#define RECORDS_IN_A_SLAB 64
#define BRIEF_NANOSECONDS 200000000
#define PAUSE_NANOSECONDS 20000

typedef struct slab {
    struct slab *next;
    hri_record *records;
    const hri_checks *checks[RECORDS_IN_A_SLAB];
    int used;
} slab;

/* The flag is in a page of our own, since a reset frees what the driver has allocated. */
typedef struct watch {
    atomic_uint *_Atomic flag;
    atomic_uint *device_flag;
    unsigned long long context; /* the id plus 1, so that 0 is none */
    slab *slabs;
} watch;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static watch watches[HRI_MAX_GPUS];
static atomic_int watched; /* the highest ordinal, plus 1 */

static void forget(void) {
    watched = 0;
}

__attribute__((constructor)) static void forget_in_children(void) {
    pthread_atfork(NULL, NULL, forget);
}

static bool is_raised(const watch *self) {
    const atomic_uint *flag = self->flag;
    return flag && atomic_load_explicit(flag, memory_order_relaxed);
}

static hr_status follow_context(watch *self, const hri_gpu *gpu) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (!self->flag) {
        void *fresh = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (fresh == MAP_FAILED)
            return HRI_NO_MEMORY(page, "kernels' reports");
        /* After a fork, a write could give this process a copy, and leave the GPU the original. */
        (void)madvise(fresh, page, MADV_DONTFORK);
        self->flag = fresh;
        watched = (int)hri_max(watched, gpu->ordinal + 1);
    }
    if (self->context == gpu->context_id + 1)
        return HR_OK;
    if (atomic_exchange(self->flag, 0))
        hri_reports_add_unknown();
    for (slab *each; (each = self->slabs); free(each))
        self->slabs = each->next;
    int result = hri_cu.cuMemHostRegister(self->flag, page, HRI_CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result !=
        HRI_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) /* by an attempt that then failed */
        HRI_TRY(hri_cu_check(result, "cuMemHostRegister"));
    HRI_TRY(HRI_CU(cuMemHostGetDevicePointer, (void **)&self->device_flag, self->flag, 0));
    self->context = gpu->context_id + 1;
    return HR_OK;
}

/* The call's own stream may be busy, or under capture. */
static hr_status clear(hri_record *records, size_t count) {
    void *stream;
    HRI_TRY(HRI_CU(cuStreamCreate, &stream, HRI_CU_STREAM_NON_BLOCKING));
    hr_status status = HRI_CU(cuMemsetD8Async, records, 0, count * sizeof *records, stream);
    if (status == HR_OK)
        status = hri_cu_check(hri_stream_drain(stream), "cuStreamSynchronize");
    hri_cu.cuStreamDestroy(stream);
    return status;
}

static hr_status add_slab(watch *self) {
    slab *added = calloc(1, sizeof *added);
    if (!added)
        return HRI_NO_MEMORY(sizeof *added, "kernels' reports");
    hr_status status =
        HRI_CU(cuMemAlloc, (void **)&added->records, RECORDS_IN_A_SLAB * sizeof(hri_record));
    if (status == HR_OK && (status = clear(added->records, RECORDS_IN_A_SLAB)) != HR_OK)
        hri_cu.cuMemFree(added->records);
    if (status != HR_OK) {
        free(added);
        return status;
    }
    added->next = self->slabs;
    self->slabs = added;
    return HR_OK;
}

static hr_status assign(watch *self, const hri_gpu *gpu, hri_loaded_kernel *kernel) {
    HRI_TRY(follow_context(self, gpu));
    if (!self->slabs || self->slabs->used == RECORDS_IN_A_SLAB)
        HRI_TRY(add_slab(self));
    slab *last = self->slabs;
    last->checks[last->used] = kernel->checks;
    kernel->record = &last->records[last->used++];
    kernel->flag = self->device_flag;
    return HR_OK;
}

hr_status hri_cuda_watch(const hri_gpu *gpu, hri_loaded_kernel *kernel) {
    pthread_mutex_lock(&lock);
    hr_status status = assign(&watches[gpu->ordinal], gpu, kernel);
    pthread_mutex_unlock(&lock);
    return status;
}

bool hri_cuda_has_reports(void) {
    for (int gpu = 0, count = atomic_load_explicit(&watched, memory_order_relaxed); gpu < count;)
        if (is_raised(&watches[gpu++]))
            return true;
    return false;
}

/* The caller has waited for the GPU, so the default stream is free. */
static hr_status read_records(const watch *self, const hri_gpu *gpu) {
    if (self->context != gpu->context_id + 1)
        return HR_ERROR_DEVICE;
    for (const slab *each = self->slabs; each; each = each->next) {
        for (int i = 0; i < each->used; i++) {
            hri_record record;
            HRI_TRY(HRI_CU(cuMemcpyAsync, &record, &each->records[i], sizeof record, NULL));
            HRI_TRY(hri_cu_check(hri_stream_drain(NULL), "cuStreamSynchronize"));
            if (record.best != 0)
                HRI_TRY(clear(&each->records[i], 1));
            hri_reports_add(each->checks[i], &record, false);
        }
    }
    return HR_OK;
}

static void collect(watch *self, int gpu) {
    hri_scope scope;
    const bool is_entered = hri_gpu_wait(gpu) == HR_OK && hri_gpu_enter(gpu, &scope) == HR_OK;
    pthread_mutex_lock(&lock);
    if (atomic_exchange(self->flag, 0) && (!is_entered || read_records(self, scope.gpu) != HR_OK)) {
        hri_reports_add_unknown();
        /* A record that is left full would silence its kernel. */
        for (const slab *each = self->slabs; each && is_entered; each = each->next)
            if (self->context == scope.gpu->context_id + 1)
                (void)clear(each->records, RECORDS_IN_A_SLAB);
    }
    pthread_mutex_unlock(&lock);
    if (is_entered)
        hri_gpu_leave(&scope);
}

void hri_cuda_collect_reports(void) {
    for (int gpu = 0; gpu < watched; gpu++)
        if (is_raised(&watches[gpu]))
            collect(&watches[gpu], gpu);
}

bool hri_cuda_is_watched(void) {
    return watched > 0;
}

hr_status hri_cuda_drain_used(bool only_watched) {
    for (int gpu = 0; gpu < HRI_MAX_GPUS; gpu++)
        if (hri_gpu_if_used(gpu) && (!only_watched || watches[gpu].flag))
            HRI_TRY(hri_gpu_wait(gpu));
    return HR_OK;
}

static bool wait_briefly(void *stream) {
    int capturing = 0;
    if (hri_cu.cuStreamIsCapturing(stream, &capturing) != 0 || capturing)
        return false;
    const int64_t until = hri_nanoseconds() + BRIEF_NANOSECONDS;
    while (hri_cu.cuStreamQuery(stream) == HRI_CUDA_ERROR_NOT_READY && hri_nanoseconds() <= until)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    return true;
}

bool hri_cuda_wait_briefly(int gpu, void *stream) {
    hri_scope scope;
    if (hri_gpu_enter(gpu, &scope) != HR_OK)
        return false;
    const bool waited = wait_briefly(stream);
    hri_gpu_leave(&scope);
    return waited;
}
