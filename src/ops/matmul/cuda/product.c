/* A product on one GPU: choose the method, plan the tiles, take the memory, run. */
#include <inttypes.h>

#include "cuda/stream.h"
#include "ops/matmul/backends.h"
#include "ops/matmul/cuda/blas.h"
#include "ops/matmul/cuda/pipeline.h"

/* Without a memory_limit. Larger tiles than these allow are no quicker. */
#define RESIDENT_BUDGET (INT64_C(4) << 30)
#define STREAMED_BUDGET (INT64_C(16) << 30)
/* Where less than this is free, the GPU counts as full. */
#define LEAST_BUDGET (INT64_C(1) << 20)
/* A cuBLAS handle holds up to 64 MiB, and the pool grows in steps of 32. A limit covers both, as
 * far as it still leaves the usual workspace. */
#define OVERHEAD_BYTES (INT64_C(96) << 20)

hr_status hri_cuda_product_available(int gpu) {
    const hri_gpu *found;
    HRI_TRY(hri_gpu_get(gpu, &found));
    return hri_blas_open(found);
}

static bool is_streamed(const hri_product *p) {
    return p->a.gpu == HRI_HOST || p->b.gpu == HRI_HOST || p->c.gpu == HRI_HOST;
}

static hr_status learn_ranges(hri_queue queue, const hri_stack *stack, const hri_range known[2],
                              hri_range ranges[2]) {
    const hri_product *p = &stack->first;
    if (p->arithmetic == HRI_FLOATING)
        return HR_OK;
    bool wanted = hri_cuda_wants_ranges(queue.gpu, p), capturing = false;
    ranges[0] = wanted && p->a.gpu == HRI_HOST ? known[0] : hri_type_range(p->a.type);
    ranges[1] = wanted && p->b.gpu == HRI_HOST ? known[1] : hri_type_range(p->b.type);
    /* A graph is replayed on other values, so it must serve all that the types can hold. */
    if (wanted)
        HRI_TRY(hri_stream_is_capturing(queue.gpu->ordinal, queue.stream, &capturing));
    return wanted && !capturing ? hri_scan_ranges(queue, stack, ranges) : HR_OK;
}

static hr_status make_plan(hri_queue queue, const hri_stack *stack, const hri_range ranges[2],
                           int64_t budget, hri_plan *plan) {
    bool fits = hri_plan_product(queue.gpu, stack, ranges, budget, true, plan), capturing = false;
    if (fits && hri_plan_waits(plan))
        HRI_TRY(hri_stream_is_capturing(queue.gpu->ordinal, queue.stream, &capturing));
    if (capturing) /* a graph cannot wait */
        fits = hri_plan_product(queue.gpu, stack, ranges, budget, false, plan);
    if (!fits)
        return HRI_REFUSE("memory_limit leaves %" PRId64
                          " bytes, but the smallest tiles of this product need %" PRId64
                          ". Raise it.",
                          budget, plan->bytes);
    return HR_OK;
}

/* Takes all the memory before anything is written, with smaller tiles if the GPU is short of it. */
static hr_status reserve(hri_queue queue, const hri_stack *stack, const hri_range ranges[2],
                         int64_t limit, hri_plan *plan, char **memory) {
    const hri_product *p = &stack->first;
    int64_t usual = is_streamed(p) ? STREAMED_BUDGET : RESIDENT_BUDGET;
    limit = hri_max(limit - OVERHEAD_BYTES, hri_min(limit, HRI_KEPT_BYTES));
    for (int64_t budget = limit ? limit : usual;; budget = plan->bytes / 2) {
        HRI_TRY(make_plan(queue, stack, ranges, budget, plan));
        hr_status status = hri_workspace_allocate(queue, plan->bytes, memory);
        if (status != HR_ERROR_DEVICE_MEMORY || plan->bytes < LEAST_BUDGET)
            return status;
    }
}

static hr_status run_resident(hri_queue queue, const hri_stack *stack, const hri_plan *plan,
                              char *memory, hri_job *job) {
    job->written = true;
    for (int64_t i = 0, count = hri_stack_count(stack); i < count; i++) {
        hri_product product = hri_stack_at(stack, i), tile = product;
        for (hri_extent at = {0}; at.batch < product.batch;
             hri_extent_advance(&at, plan->tile, &product)) {
            for (int64_t step = 0; step < plan->tiles.k; step++) {
                at.k = step * plan->tile.k;
                tile = hri_product_part(&product, at, plan->tile);
                HRI_TRY(hri_plan_step(queue, plan, &tile, step, &(hri_arena){memory, 0}));
            }
            HRI_TRY(hri_job_advance(job, tile.batch * tile.m * tile.n));
        }
    }
    return HR_OK;
}

/* With a link, the work runs on its streams, and is complete on return. */
static hr_status run(hri_queue queue, hri_link *link, const hri_stack *stack,
                     const hri_range known[2], int64_t limit, hri_job *job) {
    hri_range ranges[2] = {{0, 0}, {0, 0}};
    hri_plan plan;
    char *memory = NULL;
    hr_status status = learn_ranges(queue, stack, known, ranges);
    if (status == HR_OK)
        status = reserve(queue, stack, ranges, limit, &plan, &memory);
    if (status == HR_OK)
        status = link ? hri_link_follow(link, queue.stream)
                      : run_resident(queue, stack, &plan, memory, job);
    if (status == HR_OK && link)
        status = hri_pipeline_run(link, stack, &plan, memory, job);
    if (link)
        status = hri_link_wait(link, status);
    hri_workspace_free(queue, memory);
    return status;
}

static hr_status run_streamed(hri_queue queue, const hri_stack *stack, const hri_range known[2],
                              int64_t limit, hri_job *job) {
    const hri_product *p = &stack->first;
    bool all_on_host = p->a.gpu == HRI_HOST && p->b.gpu == HRI_HOST && p->c.gpu == HRI_HOST;
    if (!all_on_host)
        HRI_TRY(hri_stream_refuse_capture(queue.gpu->ordinal, queue.stream,
                                          "A product with operands in host memory"));
    hri_link *link;
    HRI_TRY(hri_link_acquire(queue.gpu, &link));
    if (all_on_host)
        queue.stream = link->lanes[0];
    hr_status status = run(queue, link, stack, known, limit, job);
    hri_link_release(link);
    return status;
}

hr_status hri_cuda_product(hri_target target, const hri_stack *stack, const hri_range ranges[2],
                           hri_job *job) {
    hri_scope scope;
    HRI_TRY(hri_gpu_enter(target.gpu, &scope));
    hri_queue queue = {scope.gpu, target.stream};
    return hri_gpu_leave_with(&scope,
                              is_streamed(&stack->first)
                                  ? run_streamed(queue, stack, ranges, target.memory_limit, job)
                                  : run(queue, NULL, stack, ranges, target.memory_limit, job));
}
