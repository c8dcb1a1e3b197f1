#include "ops/matmul/dispatch.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cuda/driver.h"

/* Host operands repay the trip to a GPU from this many multiply-adds, in all and per element moved.
 */
#define GPU_LEAST_TERMS 0x1p30
#define GPU_LEAST_TERMS_PER_ELEMENT 128
/* Floats need more where the CPU has many cores, since one thread may have to do all the moving. */
#define FLOAT_TERMS_PER_ELEMENT_AND_THREAD 20
#define MOST_COUNTED_THREADS 16

/* The CPU works in slabs, between which it can report and stop. One has about this many
 * multiply-adds, or fewer where that would give a thread more than THREAD_TERMS float32 ones' time.
 */
#define SLAB_TERMS 0x1p35
#define THREAD_TERMS 0x1p34
#define GREATEST_COST 8
#define SLAB_MULTIPLE 256

hr_status hri_matmul_auto_gpu(const hri_stack *stack, int *gpu) {
    const hri_product *p = &stack->first;
    double terms = hri_terms(p);
    if (terms * (double)p->batch * (double)hri_stack_count(stack) < GPU_LEAST_TERMS)
        return HR_OK;
    double elements = (double)p->k * (double)(p->m + p->n) + (double)p->m * (double)p->n;
    int64_t threads =
        p->arithmetic == HRI_FLOATING ? hri_min(hri_thread_count(), MOST_COUNTED_THREADS) : 0;
    int64_t least =
        hri_max(GPU_LEAST_TERMS_PER_ELEMENT, FLOAT_TERMS_PER_ELEMENT_AND_THREAD * threads);
    if (terms < (double)least * elements)
        return HR_OK;
    HRI_TRY(hri_gpu_find_current(gpu));
    return hri_cuda_product_available(*gpu);
}

/* Roughly the time of one multiply-add, in float32 ones. */
static double cost_of(const hri_product *p) {
    if (p->arithmetic == HRI_FLOATING)
        return (hri_type_is_complex(p->compute) ? 4 : 1) *
               (hri_type_alignment(p->compute) == 8 ? 2 : 1);
    return p->arithmetic == HRI_EXACT || hri_type_size(p->c.type) == 8 ? GREATEST_COST : 2;
}

static double slab_terms(const hri_product *p) {
    if (hri_terms(p) * (double)p->batch < THREAD_TERMS / GREATEST_COST)
        return SLAB_TERMS;
    return fmin(SLAB_TERMS, THREAD_TERMS * hri_thread_count() / cost_of(p));
}

hr_status hri_matmul_on_cpu(const hri_stack *stack, hri_job *job) {
    const hri_product *first = &stack->first;
    hri_extent size = {first->batch, first->m, first->n, first->k};
    double terms = slab_terms(first), share = terms / (hri_terms(first) + 1);
    if (share < (double)size.batch)
        size.batch = hri_max((int64_t)share, 1);
    /* Near-square slabs repack the least of a and b. */
    double edge = sqrt(terms / (double)(size.k + 1));
    if (share < 1) {
        size.m = hri_min(
            size.m, hri_round_up((int64_t)fmax(edge, share * (double)size.m) + 1, SLAB_MULTIPLE));
        size.n = hri_round_up((int64_t)(edge * edge / (double)size.m) + 1, SLAB_MULTIPLE);
    }
    for (int64_t i = 0, count = hri_stack_count(stack); i < count; i++) {
        hri_product product = hri_stack_at(stack, i);
        for (hri_extent at = {0}; at.batch < product.batch;
             hri_extent_advance(&at, size, &product)) {
            hri_product slab = hri_product_part(&product, at, size);
            HRI_TRY(hri_cpu_product(&slab, job));
            HRI_TRY(hri_job_advance(job, slab.batch * slab.m * slab.n));
        }
    }
    return HR_OK;
}

static void widen(hri_range *range, const hri_matrix *matrix, int64_t batch, int64_t rows,
                  int64_t cols, hri_job *job) {
    if (matrix->gpu != HRI_HOST)
        return;
    hri_range found = hri_cpu_range(matrix, matrix->batch_stride ? batch : 1, rows, cols, job);
    *range = (hri_range){hri_min(range->min, found.min), hri_max(range->max, found.max)};
}

static hr_status run_on_gpu(const hri_stack *stack, hri_target target, hri_job *job) {
    hri_range ranges[2] = {{INT64_MAX, INT64_MIN}, {INT64_MAX, INT64_MIN}};
    const hri_gpu *gpu;
    HRI_TRY(hri_gpu_get(target.gpu, &gpu));
    int64_t count = hri_cuda_wants_ranges(gpu, &stack->first) ? hri_stack_count(stack) : 0;
    for (int64_t i = 0; i < count; i++) {
        hri_product p = hri_stack_at(stack, i);
        widen(&ranges[0], &p.a, p.batch, p.m, p.k, job);
        widen(&ranges[1], &p.b, p.batch, p.k, p.n, job);
        HRI_TRY(hri_job_status(job));
    }
    return hri_cuda_product(target, stack, ranges, job);
}

typedef struct share {
    hri_stack stack;
    hri_target target;
    hri_job *job;
    hri_outcome *outcome;
    pthread_t thread;
    bool threaded;
} share;

static void *run_share(void *context) {
    share *s = context;
    hr_status status = run_on_gpu(&s->stack, s->target, s->job);
    hri_outcome_note(s->outcome, status);
    if (status != HR_OK)
        s->job->stopped = true;
    return NULL;
}

/* A GPU named twice still has one limit. All shares get the least part of it, so that none is
 * refused after another has written. */
static int64_t limit_of_a_share(int64_t limit, const int32_t *gpus, size_t count) {
    int64_t namings[HRI_MAX_GPUS] = {0}, most = 1;
    for (size_t i = 0; i < count; i++)
        most = hri_max(most, ++namings[gpus[i]]);
    return limit ? hri_max(limit / most, 1) : 0;
}

/* Each GPU gets an equal part of the batch, or of the result's longer side. */
static hr_status run_shared(const hri_stack *stack, hri_target target, const hr_options *options,
                            hri_job *job) {
    const hri_product *p = &stack->first;
    hri_extent size = {p->batch, p->m, p->n, p->k}, at = {0};
    bool by_batch = p->batch >= options->gpu_count, by_rows = p->m >= p->n;
    int64_t *length = by_batch ? &size.batch : by_rows ? &size.m : &size.n;
    int64_t *start = by_batch ? &at.batch : by_rows ? &at.m : &at.n;
    int64_t whole = *length;
    *length = hri_ceil_div(whole, options->gpu_count);
    size_t count = (size_t)hri_ceil_div(whole, *length);
    share *shares = calloc(count, sizeof *shares);
    if (!shares)
        return HRI_NO_MEMORY(count * sizeof *shares, "sharing a product");
    hri_outcome outcome = {0};
    int64_t limit = limit_of_a_share(target.memory_limit, options->gpus, count);
    for (size_t i = 0; i < count; i++, *start += *length) {
        share *s = &shares[i];
        *s = (share){.stack = *stack,
                     .target = {options->gpus[i], NULL, limit},
                     .job = job,
                     .outcome = &outcome};
        s->stack.first = hri_product_part(p, at, size);
        s->threaded = i > 0 && hri_thread_start(&s->thread, run_share, s);
    }
    for (size_t i = 0; i < count; i++) {
        if (shares[i].threaded)
            pthread_join(shares[i].thread, NULL);
        else
            run_share(&shares[i]);
    }
    free(shares);
    return hri_outcome_result(&outcome);
}

hr_status hri_matmul_on_gpus(const hri_stack *stack, hri_target target, const hr_options *options,
                             hri_job *job) {
    const hri_product *p = &stack->first;
    bool on_host = p->a.gpu == HRI_HOST && p->b.gpu == HRI_HOST && p->c.gpu == HRI_HOST;
    return on_host && options->gpu_count > 1 ? run_shared(stack, target, options, job)
                                             : run_on_gpu(stack, target, job);
}
