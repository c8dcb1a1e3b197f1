/* Three things run at once: the calling thread uploads and queues products, the GPU multiplies, and
 * a second thread downloads. Events order the streams around each slot. */
#include "ops/matmul/cuda/pipeline.h"

#include <stdlib.h>

#include "cuda/downloads.h"

/* The host queues at most this many steps ahead of the GPU, since a stop must wait for them. */
#define STEPS_AHEAD 16

typedef struct slot {
    char *data;
    hri_tensor host;            /* the tile that it holds */
    void *filled;               /* follows the upload */
    void *used[HRI_LINK_LANES]; /* follows each lane's last product on it */
    int lane;                   /* for c: the lane that computes it */
} slot;

typedef struct pipeline {
    hri_link *link;
    const hri_plan *plan;
    hri_job *job;
    slot slots[HRI_OPERANDS][HRI_MAX_SLOTS];
    int64_t filled[HRI_OPERANDS]; /* slots are refilled in turn */
    char *scratch[HRI_LINK_LANES];
    void *recent[STEPS_AHEAD]; /* events that follow the latest steps */
    int64_t steps;
    hri_downloads downloads; /* of the tiles of c */
} pipeline;

static hri_tensor on_device(const pipeline *p, const slot *s) {
    hri_tensor device;
    hri_tensor_compact_like(&s->host, &device);
    device.data = s->data;
    device.gpu = p->link->gpu->ordinal;
    return device;
}

static hr_status download(void *context, int64_t index) {
    const pipeline *p = context;
    const slot *s = &p->slots[HRI_C][index % p->plan->slots[HRI_C]];
    hri_tensor device = on_device(p, s);
    HRI_TRY(HRI_CU(cuStreamWaitEvent, p->link->down, s->used[s->lane], 0));
    p->job->written = true;
    HRI_TRY(hri_transfer(p->link, &s->host, &device));
    return hri_job_advance(p->job, hri_tensor_count(&s->host));
}

/* ---- Uploads and products ---- */

static slot *next_slot(pipeline *p, int operand, const hri_product *tile) {
    slot *s = &p->slots[operand][p->filled[operand]++ % p->plan->slots[operand]];
    s->host = hri_operand(tile, operand);
    return s;
}

static hr_status upload(pipeline *p, const slot *s) {
    for (int lane = 0; lane < p->plan->lanes; lane++)
        HRI_TRY(HRI_CU(cuStreamWaitEvent, p->link->up, s->used[lane], 0));
    hri_tensor device = on_device(p, s);
    HRI_TRY(hri_transfer(p->link, &device, &s->host));
    return HRI_CU(cuEventRecord, s->filled, p->link->up);
}

/* The slot that holds this tile of a or b, uploading it if none does. */
static hr_status fetch(pipeline *p, int operand, const hri_product *tile, slot **found) {
    hri_tensor wanted = hri_operand(tile, operand);
    for (int i = 0; i < p->plan->slots[operand]; i++) {
        *found = &p->slots[operand][i];
        if ((*found)->host.data == wanted.data &&
            memcmp((*found)->host.shape, wanted.shape, 3 * sizeof(int64_t)) == 0)
            return HR_OK;
    }
    *found = next_slot(p, operand, tile);
    return upload(p, *found);
}

static hr_status keep_pace(pipeline *p, void *stream) {
    void **event = &p->recent[p->steps++ % STEPS_AHEAD];
    HRI_TRY(*event ? HRI_CU(cuEventSynchronize, *event)
                   : HRI_CU(cuEventCreate, event, HRI_CU_EVENT_DISABLE_TIMING));
    return HRI_CU(cuEventRecord, *event, stream);
}

static hr_status run_step(pipeline *p, hri_product tile, int64_t step, int lane, slot *c) {
    hri_queue queue = {p->link->gpu, p->link->lanes[lane]};
    slot *held[HRI_OPERANDS] = {[HRI_C] = c};
    for (int i = 0; i < HRI_OPERANDS; i++) {
        if (i != HRI_C && p->plan->slots[i])
            HRI_TRY(fetch(p, i, &tile, &held[i]));
        if (held[i]) {
            HRI_TRY(HRI_CU(cuStreamWaitEvent, queue.stream, held[i]->filled, 0));
            hri_relocate(&tile, i, queue.gpu->ordinal, held[i]->data);
        }
    }
    if (!c)
        p->job->written = true;
    HRI_TRY(hri_plan_step(queue, p->plan, &tile, step, &(hri_arena){p->scratch[lane], 0}));
    for (int i = 0; i < HRI_OPERANDS; i++)
        if (held[i])
            HRI_TRY(HRI_CU(cuEventRecord, held[i]->used[lane], queue.stream));
    return keep_pace(p, queue.stream);
}

static hr_status run_tile(pipeline *p, const hri_product *product, hri_extent at, int lane) {
    const hri_plan *plan = p->plan;
    hri_product tile = hri_product_part(product, at, plan->tile);
    slot *c = NULL;
    if (plan->slots[HRI_C]) {
        HRI_TRY(hri_downloads_await(&p->downloads, plan->slots[HRI_C] - 1));
        c = next_slot(p, HRI_C, &tile);
        c->lane = lane;
        if (!hri_factor_is(tile.beta, 0))
            HRI_TRY(upload(p, c));
    }
    for (int64_t step = 0; step < plan->tiles.k; step++) {
        if (step > 0)
            HRI_TRY(hri_job_advance(p->job, 0));
        at.k = step * plan->tile.k;
        HRI_TRY(run_step(p, hri_product_part(product, at, plan->tile), step, lane, c));
    }
    return c ? hri_downloads_add(&p->downloads)
             : hri_job_advance(p->job, tile.batch * tile.m * tile.n);
}

static hr_status run_tiles(pipeline *p, const hri_stack *stack) {
    const hri_plan *plan = p->plan;
    int lane = 0;
    for (int64_t i = 0, count = hri_stack_count(stack); i < count; i++) {
        hri_product product = hri_stack_at(stack, i);
        for (int64_t batch = 0; batch < product.batch; batch += plan->tile.batch) {
            for (int64_t index = 0; index < plan->tiles.m * plan->tiles.n; index++) {
                int64_t row, col;
                hri_plan_order(plan, index, &row, &col);
                HRI_TRY(run_tile(p, &product,
                                 (hri_extent){batch, row * plan->tile.m, col * plan->tile.n, 0},
                                 lane));
                lane = (lane + 1) % plan->lanes;
            }
        }
    }
    return HR_OK;
}

/* ---- Set-up ---- */

static hr_status create_slots(pipeline *p, char *memory) {
    hri_arena arena = {memory, 0};
    for (int lane = 0; lane < p->plan->lanes; lane++)
        p->scratch[lane] = hri_arena_take(&arena, p->plan->scratch_bytes);
    for (int operand = 0; operand < HRI_OPERANDS; operand++) {
        for (int i = 0; i < p->plan->slots[operand]; i++) {
            slot *s = &p->slots[operand][i];
            s->data = hri_arena_take(&arena, p->plan->slot_bytes[operand]);
            HRI_TRY(HRI_CU(cuEventCreate, &s->filled, HRI_CU_EVENT_DISABLE_TIMING));
            for (int lane = 0; lane < p->plan->lanes; lane++)
                HRI_TRY(HRI_CU(cuEventCreate, &s->used[lane], HRI_CU_EVENT_DISABLE_TIMING));
        }
    }
    return HR_OK;
}

static void destroy_events(const pipeline *p) {
    for (int i = 0; i < STEPS_AHEAD && p->recent[i]; i++)
        hri_cu.cuEventDestroy(p->recent[i]);
    for (int operand = 0; operand < HRI_OPERANDS; operand++) {
        for (int i = 0; i < p->plan->slots[operand]; i++) {
            const slot *s = &p->slots[operand][i];
            if (s->filled)
                hri_cu.cuEventDestroy(s->filled);
            for (int lane = 0; lane < HRI_LINK_LANES && s->used[lane]; lane++)
                hri_cu.cuEventDestroy(s->used[lane]);
        }
    }
}

hr_status hri_pipeline_run(hri_link *link, const hri_stack *stack, const hri_plan *plan,
                           char *memory, hri_job *job) {
    pipeline *p = calloc(1, sizeof *p);
    if (!p)
        return HRI_NO_MEMORY(sizeof *p, "a pipeline");
    p->link = link;
    p->plan = plan;
    p->job = job;
    hr_status status = create_slots(p, memory);
    if (status == HR_OK) {
        hri_downloads_start(&p->downloads, link->gpu, job, plan->slots[HRI_C] > 1, download, p);
        status = hri_downloads_finish(&p->downloads, run_tiles(p, stack));
    }
    destroy_events(p);
    free(p);
    return status;
}
