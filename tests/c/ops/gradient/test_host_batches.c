/* Host images pass through a GPU in batches, whose copies overlap. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "c/check.h"
#include "c/failures/operands.h"
#include "c/failures/redirect.h"

/* Each plane of an image fills whole units of workspace. */
enum { IMAGES = 7, SIDE = 8, PIXELS = SIDE * SIDE, PLANE_BYTES = 4 * PIXELS };
enum { FORWARD_BYTES = 6 * PLANE_BYTES, BACKWARD_BYTES = 9 * PLANE_BYTES };

typedef struct gradient {
    operation op;
    operands all;
    const char *expected;
} gradient;

static hr_status run(const gradient *g, hr_options options) {
    const hr_array *x = g->all.arrays;
    options.size = sizeof options;
    operands_reset(&g->all);
    fake_cuda_reset();
    return g->all.count == 4
               ? hr_rgb_gradient(&x[0], &x[1], &x[2], &x[3], NULL, &options)
               : hr_rgb_gradient_backward(&x[0], &x[1], &x[2], &x[3], &x[4], NULL, &options);
}

static hr_options within(size_t limit) {
    return (hr_options){.placement = HR_PLACE_GPU, .memory_limit = limit};
}

static void lay_out(gradient *g, const place *places) {
    for (int i = 0; i < MOST_OPERANDS; i++)
        g->op.operands[i] = (operand){places[i], {IMAGES, SIDE, SIDE, i % 4 ? 0 : 3}};
    operands_create(&g->all, &g->op);
}

/* It expects what the same values give when they are all on the GPU. */
static gradient *create(const place *places) {
    static gradient made[32], *next = made;
    gradient *resident = next++, *g = next++;
    CHECK(next <= made + COUNT_OF(made));
    lay_out(resident, (place[]){GPU_0, GPU_0, GPU_0, GPU_0, places[4] ? GPU_0 : 0});
    CHECK_THAT(run(resident, within(0)) == HR_OK, "%s", hr_last_error());
    lay_out(g, places);
    g->expected = operands_fetch(&resident->all);
    return g;
}

static void expect_success(const gradient *g, hr_options options) {
    CHECK_THAT(run(g, options) == HR_OK, "%s", hr_last_error());
    CHECK(fake_cuda_counter("queued", -1) <= 1); /* the workspace's free */
    CHECK(memcmp(operands_fetch(&g->all), g->expected, g->all.bytes) == 0);
}

static void any_mix_of_memories_keeps_to_the_limit(void) {
    static const place mixes[][MOST_OPERANDS] = {{PAGEABLE, PAGEABLE, PAGEABLE, PAGEABLE},
                                                 {PINNED, PINNED, PINNED, PINNED},
                                                 {PINNED, GPU_0, GPU_0, GPU_0},
                                                 {GPU_0, PINNED, GPU_0, PAGEABLE},
                                                 {PINNED, PAGEABLE, PINNED, PINNED, PAGEABLE},
                                                 {GPU_0, PINNED, GPU_0, PINNED, GPU_0}};
    for (int i = 0; i < COUNT_OF(mixes); i++) {
        const gradient *g = create(mixes[i]);
        for (int64_t limit = BACKWARD_BYTES; limit < (int64_t)IMAGES * BACKWARD_BYTES;
             limit += FORWARD_BYTES) {
            CHECK(hr_release_workspace() == HR_OK);
            const int64_t before = fake_cuda_counter("device_bytes", -1);
            expect_success(g, within((size_t)limit));
            CHECK(fake_cuda_counter("peak_device_bytes", -1) <= before + limit);
        }
    }
}

static void each_byte_crosses_once(const gradient *g) {
    expect_success(g, within((size_t)4 * FORWARD_BYTES));
    CHECK(fake_cuda_counter("launches", -1) == (IMAGES + 1) / 2);
    CHECK(fake_cuda_counter("bytes_to_device", -1) == (int64_t)g->all.sizes[0]);
    CHECK(fake_cuda_counter("bytes_to_host", -1) == (int64_t)(g->all.bytes - g->all.sizes[0]));
}

static void one_image_must_fit(const gradient *g) {
    expect_success(g, within(FORWARD_BYTES));
    CHECK(run(g, within(FORWARD_BYTES - 1)) == HR_ERROR_ARGUMENT);
    CHECK(strstr(hr_last_error(), "Nothing was written"));
    CHECK(memcmp(operands_fetch(&g->all), g->all.initial, g->all.bytes) == 0);
}

static int stop_after(int64_t done, int64_t total, void *least) {
    CHECK(total == (int64_t)IMAGES * PIXELS && done % PIXELS == 0);
    return done >= *(int64_t *)least;
}

static void a_stop_says_what_was_written(const gradient *g) {
    for (int64_t least = 0; least < 2; least++) {
        hr_options options = within((size_t)2 * FORWARD_BYTES);
        options.progress = stop_after;
        options.progress_user = &least;
        CHECK(run(g, options) == HR_ERROR_CANCELLED);
        CHECK_THAT(strstr(hr_last_error(), least ? "Part of out" : "Nothing was written"), "%s",
                   hr_last_error());
        const char *now = operands_fetch(&g->all);
        CHECK((memcmp(now, g->all.initial, g->all.bytes) != 0) == least);
        CHECK(memcmp(now, g->expected, g->all.bytes) != 0);
    }
    expect_success(g, within((size_t)2 * FORWARD_BYTES));
}

/* The first batch's magnitudes replace the last batch's images. */
static void out_may_overlap_the_images(const gradient *g) {
    hr_array magnitude = g->all.arrays[3];
    const size_t bytes = g->all.sizes[3];
    operands_reset(&g->all);
    magnitude.data = (char *)g->all.arrays[0].data + g->all.sizes[0] - bytes;
    magnitude.strides = (int64_t[]){-PIXELS, SIDE, 1};
    magnitude.byte_offset = bytes - PLANE_BYTES;
    hr_options options = within((size_t)2 * FORWARD_BYTES);
    options.size = sizeof options;
    const hr_array *x = g->all.arrays;
    CHECK(hr_rgb_gradient(&x[0], &x[1], &x[2], &magnitude, NULL, &options) == HR_OK);
    for (size_t at = 0; at < bytes; at += PLANE_BYTES)
        CHECK(memcmp((char *)magnitude.data + bytes - PLANE_BYTES - at,
                     g->expected + g->all.bytes - bytes + at, PLANE_BYTES) == 0);
}

static void *(*download)(void *);
static int64_t uploaded_before_any_download;

static void *download_late(void *argument) {
    for (int tries = 0; fake_cuda_counter("launches", -1) < 2 && tries < 60000; tries++)
        usleep(1000);
    uploaded_before_any_download = fake_cuda_counter("bytes_to_device", -1);
    return download(argument);
}

static int start_late(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                      void *argument) {
    download = work;
    return pthread_create(thread, attributes, download_late, argument);
}

static void the_next_batch_does_not_wait_for_a_download(const gradient *g) {
    CHECK(failures_redirect(&(redirection)REDIRECTION(pthread_create, start_late), 1) > 0);
    expect_success(g, within((size_t)2 * FORWARD_BYTES));
    CHECK(uploaded_before_any_download == (int64_t)g->all.sizes[0] / IMAGES * 2);
}

int main(void) {
    const place pinned[MOST_OPERANDS] = {PINNED, PINNED, PINNED, PINNED};
    const gradient *g = create(pinned);
    any_mix_of_memories_keeps_to_the_limit();
    each_byte_crosses_once(g);
    one_image_must_fit(g);
    a_stop_says_what_was_written(g);
    a_stop_says_what_was_written(create((place[MOST_OPERANDS]){PINNED, GPU_0, GPU_0, GPU_0}));
    out_may_overlap_the_images(g);
    the_next_batch_does_not_wait_for_a_download(g);
    return 0;
}
