/* Uploads and downloads over a link. */
#include "cuda/link.h"

#include "core/strided.h"
#include "core/threads.h"

/* A piece is what one buffer holds. Nothing hides a download's first DMA, so its pieces are
 * smaller. */
#define UP_PIECE_BYTES (INT64_C(4) << 20)
#define DOWN_PIECE_BYTES (INT64_C(2) << 20)
#define TASK_BYTES (INT64_C(32) << 10)
/* More threads than this find no more memory bandwidth. */
#define MAX_WORKERS 12
/* Up to this size, the driver's own staging is as quick. */
#define SMALL_BYTES (INT64_C(256) << 10)
/* DMA of shorter rows is slower than gathering them. */
#define LEAST_DMA_ROW_BYTES 512

typedef struct transfer {
    hri_link *link;
    bool up;
    hri_tensor device, host;
    int64_t size, count, per_piece;
    int workers;
} transfer;

static bool is_pinned(const hri_tensor *host) {
    char *begin, *end;
    hri_tensor_extent(host, &begin, &end);
    hri_allocation allocation = hri_allocation_of(begin);
    return allocation.memory == HRI_PINNED && (uintptr_t)end <= allocation.begin + allocation.bytes;
}

static bool suits_driver(const transfer *t) {
    const hri_tensor *host = &t->host;
    if (host->rank > 2 || host->strides[host->rank - 1] != 1)
        return false;
    if (host->rank == 1)
        return t->count * t->size <= SMALL_BYTES || is_pinned(host);
    return host->shape[1] * t->size >= LEAST_DMA_ROW_BYTES && host->strides[0] >= host->shape[1] &&
           host->strides[0] * t->size < INT32_MAX && is_pinned(host);
}

/* Gives the driver's result. */
static int copy_by_driver(const transfer *t, void *stream) {
    const hri_tensor *dst = t->up ? &t->device : &t->host, *src = t->up ? &t->host : &t->device;
    if (dst->rank == 1)
        return hri_cu.cuMemcpyAsync(dst->data, src->data, (size_t)(t->count * t->size), stream);
    hri_cu_copy_side host = {.memory_type = HRI_CU_MEMORYTYPE_HOST,
                             .host = t->host.data,
                             .pitch = (size_t)(t->host.strides[0] * t->size)};
    hri_cu_copy_side device = {.memory_type = HRI_CU_MEMORYTYPE_DEVICE,
                               .device = t->device.data,
                               .pitch = (size_t)(t->device.strides[0] * t->size)};
    hri_cu_copy_2d copy = {t->up ? host : device, t->up ? device : host, device.pitch,
                           (size_t)dst->shape[0]};
    return hri_cu.cuMemcpy2DAsync(&copy, stream);
}

static hr_status prepare(hri_stage *stage, int64_t bytes) {
    if (!stage->event)
        HRI_TRY(HRI_CU(cuEventCreate, &stage->event, HRI_CU_EVENT_DISABLE_TIMING));
    if (stage->buffer)
        return HR_OK;
    void *buffer = NULL;
    hr_status status = HRI_CU(cuMemHostAlloc, &buffer, (size_t)bytes, HRI_CU_MEMHOSTALLOC_PORTABLE);
    if (status == HR_OK)
        stage->buffer = buffer;
    return status == HR_ERROR_DEVICE_MEMORY ? HRI_NO_MEMORY(bytes, "a pinned buffer") : status;
}

/* Queues the DMA of the piece that starts at element `first`. */
static hr_status queue_piece(const transfer *t, const hri_stage *stage, int64_t first) {
    char *on_device = t->device.data + first * t->size;
    size_t bytes = (size_t)(hri_min(t->per_piece, t->count - first) * t->size);
    void *stream = t->up ? t->link->up : t->link->down;
    HRI_TRY(HRI_CU(cuMemcpyAsync, t->up ? on_device : stage->buffer,
                   t->up ? stage->buffer : on_device, bytes, stream));
    return HRI_CU(cuEventRecord, stage->event, stream);
}

typedef struct piece {
    const hri_tensor *dst, *src;
    int64_t first, count, per_task;
} piece;

static void copy_task(void *context, int64_t index, int worker) {
    (void)worker;
    const piece *p = context;
    int64_t done = index * p->per_task;
    hri_copy_span(p->dst, p->src, p->first + done, hri_min(p->per_task, p->count - done), true);
}

/* Copies a piece between host memory and its buffer, once the buffer's last DMA is over. */
static hr_status copy_piece(transfer *t, const hri_stage *stage, int64_t first) {
    HRI_TRY(HRI_CU(cuEventSynchronize, stage->event));
    /* The device's layout, placed so that this piece of it falls on the buffer. */
    hri_tensor staged = t->device;
    staged.data = (char *)((uintptr_t)stage->buffer - (uintptr_t)(first * t->size));
    piece p = {t->up ? &staged : &t->host, t->up ? &t->host : &staged, first,
               hri_min(t->per_piece, t->count - first), TASK_BYTES / t->size};
    /* Computing waits for uploads, so they get most of the threads, and downloads the rest. */
    int64_t share = t->up ? hri_ceil_div(INT64_C(3) * hri_thread_count(), 4)
                          : hri_ceil_div(hri_thread_count(), 3);
    int wanted = (int)hri_min(share, MAX_WORKERS);
    /* A helper that has to share a CPU holds up the piece for a whole time slice. That happens
     * after any NumPy product, whose threads go on spinning. */
    if (t->workers < wanted && p.count * t->size > SMALL_BYTES)
        t->workers = (int)hri_min(wanted, hri_ready_workers());
    hri_parallel_for(hri_ceil_div(p.count, p.per_task), t->workers, copy_task, &p);
    return HR_OK;
}

static hr_status stage_upload(transfer *t) {
    hri_link *link = t->link;
    for (int64_t first = 0; first < t->count; first += t->per_piece) {
        hri_stage *stage = &link->up_stages[link->turn];
        link->turn = (link->turn + 1) % HRI_LINK_UP_STAGES;
        HRI_TRY(prepare(stage, UP_PIECE_BYTES));
        HRI_TRY(copy_piece(t, stage, first));
        HRI_TRY(queue_piece(t, stage, first));
    }
    return HR_OK;
}

/* The DMA runs as many pieces ahead as there are buffers. */
static hr_status stage_download(transfer *t) {
    hri_stage *stages = t->link->down_stages;
    int64_t pieces = hri_ceil_div(t->count, t->per_piece);
    for (int64_t next = 0, queued = 0; next < pieces; next++) {
        for (; queued < hri_min(pieces, next + HRI_LINK_DOWN_STAGES); queued++) {
            hri_stage *stage = &stages[queued % HRI_LINK_DOWN_STAGES];
            HRI_TRY(prepare(stage, DOWN_PIECE_BYTES));
            HRI_TRY(queue_piece(t, stage, queued * t->per_piece));
        }
        HRI_TRY(copy_piece(t, &stages[next % HRI_LINK_DOWN_STAGES], next * t->per_piece));
    }
    return HR_OK;
}

hr_status hri_transfer(hri_link *link, const hri_tensor *dst, const hri_tensor *src) {
    const bool up = src->gpu == HRI_HOST;
    transfer t = {.link = link,
                  .up = up,
                  .device = up ? *dst : *src,
                  .host = up ? *src : *dst,
                  .size = hri_type_size(src->type),
                  .workers = 1};
    hri_tensor_simplify_pair(&t.device, &t.host);
    t.count = hri_tensor_count(&t.device);
    t.per_piece = (up ? UP_PIECE_BYTES : DOWN_PIECE_BYTES) / t.size;
    /* The driver refuses a range that crosses the edge of a registration, and then queues nothing.
     * No query tells of an edge in the middle of a range. */
    int result = suits_driver(&t) ? copy_by_driver(&t, up ? link->up : link->down)
                                  : HRI_CUDA_ERROR_INVALID_VALUE;
    if (result == HRI_CUDA_ERROR_INVALID_VALUE)
        return up ? stage_upload(&t) : stage_download(&t);
    HRI_TRY(hri_cu_check(result, t.host.rank == 1 ? "cuMemcpyAsync" : "cuMemcpy2DAsync"));
    return up ? HR_OK : HRI_CU(cuStreamSynchronize, link->down);
}
