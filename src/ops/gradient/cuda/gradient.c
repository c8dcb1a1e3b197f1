/* The gradient on a GPU. Host images pass through it in batches, which take turns in two slots: the
 * calling thread uploads one batch and queues its kernel, while another downloads the one before.
 */
#include <inttypes.h>

#include "cuda/downloads.h"
#include "cuda/link.h"
#include "cuda/stream.h"
#include "cuda/workspace.h"
#include "ops/gradient/cuda/launch.h"

/* A kernel takes a small part of the time of its copies, so a third slot would gain little. */
#define SLOTS 2
/* For all the slots, unless one image needs more. */
#define USUAL_BYTES (INT64_C(256) << 20)
/* Nothing hides the first batch's upload or the last one's download, but each batch's copies take a
 * while to get going. The best size is the geometric mean of the total and about this much. */
#define BALANCE_BYTES (INT64_C(16) << 20)

typedef struct batches {
    const hri_gradient *whole;
    hri_job *job;
    hri_link *link;
    int64_t images; /* in each but the last */
    int slots;
    int64_t slot_bytes;
    char *memory;
    void *computed[SLOTS]; /* events that follow each slot's kernel */
    hri_downloads downloads;
} batches;

static int input_count(const hri_gradient *g) {
    return g->backward ? 1 + HRI_GRADIENT_OUTPUTS : 1;
}

static int tensor_count(const hri_gradient *g) {
    return 1 + HRI_GRADIENT_OUTPUTS + g->backward;
}

/* The inputs come first. */
static hri_tensor *tensor_at(const hri_gradient *g, int index) {
    return (hri_tensor *)(index == 0                      ? &g->images
                          : index <= HRI_GRADIENT_OUTPUTS ? &g->out[index - 1]
                                                          : &g->d_images);
}

/* Among the tensors from `first` on. */
static int count_on_host(const hri_gradient *g, int first) {
    int count = 0;
    for (int i = first; i < tensor_count(g); i++)
        count += tensor_at(g, i)->gpu == HRI_HOST;
    return count;
}

static hri_gradient part_of(hri_gradient g, int64_t first, int64_t images) {
    images = hri_min(images, g.images.shape[0] - first);
    for (int i = 0; i < tensor_count(&g); i++)
        hri_tensor_narrow(tensor_at(&g, i), 0, first, images);
    return g;
}

/* `g` with its host tensors replaced by compact ones from the arena. */
static hri_gradient relocate(hri_gradient g, int gpu, hri_arena *arena) {
    for (int i = 0; i < tensor_count(&g); i++) {
        hri_tensor *tensor = tensor_at(&g, i), host = *tensor;
        if (host.gpu == HRI_HOST) {
            int64_t bytes = hri_tensor_compact_like(&host, tensor);
            tensor->data = hri_arena_take(arena, bytes);
            tensor->gpu = gpu;
        }
    }
    return g;
}

static int64_t staging_bytes(const hri_gradient *g, int64_t images) {
    hri_arena arena = {0};
    relocate(part_of(*g, 0, images), 0, &arena);
    return arena.used;
}

/* A batch as the caller has it, and as the GPU does. */
static void locate(const batches *b, int64_t index, hri_gradient *given, hri_gradient *moved) {
    *given = part_of(*b->whole, index * b->images, b->images);
    hri_arena slot = {b->memory + index % b->slots * b->slot_bytes, 0};
    *moved = relocate(*given, b->link->gpu->ordinal, &slot);
}

static hr_status download(void *context, int64_t index) {
    const batches *b = context;
    hri_gradient given, moved;
    locate(b, index, &given, &moved);
    void *computed = b->computed[index % b->slots];
    /* Either way, the slot is free afterwards. */
    HRI_TRY(count_on_host(&given, input_count(&given))
                ? HRI_CU(cuStreamWaitEvent, b->link->down, computed, 0)
                : HRI_CU(cuEventSynchronize, computed));
    b->job->written = true;
    for (int i = input_count(&given); i < tensor_count(&given); i++)
        if (tensor_at(&given, i)->gpu == HRI_HOST)
            HRI_TRY(hri_transfer(b->link, tensor_at(&given, i), tensor_at(&moved, i)));
    return hri_job_advance(b->job, hri_tensor_count(&given.out[0]));
}

static hr_status queue_batch(batches *b, int64_t index) {
    const hri_queue queue = {b->link->gpu, b->link->lanes[0]};
    hri_gradient given, moved;
    locate(b, index, &given, &moved);
    const int inputs = input_count(&given);
    HRI_TRY(hri_downloads_await(&b->downloads, b->slots - 1));
    for (int i = 0; i < inputs; i++)
        if (tensor_at(&given, i)->gpu == HRI_HOST)
            HRI_TRY(hri_transfer(b->link, tensor_at(&moved, i), tensor_at(&given, i)));
    HRI_TRY(hri_stream_follow(queue.gpu->ordinal, queue.stream, b->link->up));
    HRI_TRY(hri_gradient_launch(queue, &moved));
    if (count_on_host(&given, inputs) < tensor_count(&given) - inputs)
        b->job->written = true;
    void **computed = &b->computed[index % b->slots];
    if (!*computed)
        HRI_TRY(HRI_CU(cuEventCreate, computed, HRI_CU_EVENT_DISABLE_TIMING));
    HRI_TRY(HRI_CU(cuEventRecord, *computed, queue.stream));
    return hri_downloads_add(&b->downloads);
}

static hr_status run_batches(batches *b) {
    hri_downloads_start(&b->downloads, b->link->gpu, b->job, b->slots > 1, download, b);
    hr_status status = HR_OK;
    for (int64_t i = 0; i * b->images < b->whole->images.shape[0] && status == HR_OK; i++)
        status = queue_batch(b, i);
    status = hri_downloads_finish(&b->downloads, status);
    for (int i = 0; i < SLOTS && b->computed[i]; i++)
        hri_cu.cuEventDestroy(b->computed[i]);
    return status;
}

/* Sizes the batches for a budget. They take one image at least. */
static void plan(batches *b, int64_t budget) {
    const int64_t all = b->whole->images.shape[0], total = staging_bytes(b->whole, all);
    const int64_t count = hri_max(llround(sqrt((double)total / BALANCE_BYTES)), 1),
                  fitting = budget / staging_bytes(b->whole, 1);
    b->slots = all > 1 && fitting >= SLOTS && (count > 1 || total > budget) ? SLOTS : 1;
    b->images = hri_ceil_div(all, count);
    if (b->slots > 1 || total > budget)
        b->images = hri_min(b->images, hri_max(fitting / b->slots, 1));
    b->slot_bytes = staging_bytes(b->whole, b->images);
}

/* Takes all the memory before anything is written, for smaller batches if the GPU is short of it.
 */
static hr_status reserve(hri_queue queue, batches *b, int64_t limit) {
    const int64_t each = staging_bytes(b->whole, 1), usual = hri_max(USUAL_BYTES, SLOTS * each);
    if (limit && each > limit)
        return HRI_REFUSE("memory_limit leaves %" PRId64
                          " bytes, but one image and its results need %" PRId64 ". Raise it.",
                          limit, each);
    for (int64_t budget = limit ? hri_min(limit, usual) : usual;;) {
        plan(b, budget);
        const int64_t bytes = b->slots * b->slot_bytes;
        hr_status status = hri_workspace_allocate(queue, bytes, &b->memory);
        if (status != HR_ERROR_DEVICE_MEMORY || bytes == each)
            return status;
        budget = bytes / 2;
    }
}

/* The work is on the link's streams, and is complete on return. */
static hr_status run_streamed(hri_queue queue, const hri_gradient *g, int64_t limit, hri_job *job) {
    const bool all_on_host = count_on_host(g, 0) == tensor_count(g);
    if (!all_on_host)
        HRI_TRY(hri_stream_refuse_capture(queue.gpu->ordinal, queue.stream,
                                          "A gradient with operands in host memory"));
    batches b = {.whole = g, .job = job};
    HRI_TRY(hri_link_acquire(queue.gpu, &b.link));
    if (all_on_host)
        queue.stream = b.link->lanes[0];
    hr_status status = reserve(queue, &b, limit);
    if (status == HR_OK)
        status = hri_link_follow(b.link, queue.stream);
    if (status == HR_OK)
        status = run_batches(&b);
    status = hri_link_wait(b.link, status);
    hri_workspace_free(queue, b.memory);
    hri_link_release(b.link);
    return status;
}

hr_status hri_cuda_gradient(hri_target target, const hri_gradient *gradient, hri_job *job) {
    hri_scope scope;
    HRI_TRY(hri_gpu_enter(target.gpu, &scope));
    const hri_queue queue = {scope.gpu, target.stream};
    return hri_gpu_leave_with(&scope, count_on_host(gradient, 0)
                                          ? run_streamed(queue, gradient, target.memory_limit, job)
                                          : hri_gradient_launch(queue, gradient));
}
