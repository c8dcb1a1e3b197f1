#include "ops/gradient/cuda/launch.h"

#include "cuda/kernel.h"
#include "ops/gradient/kernels/arguments.h"

#define SHORT_STRIP_ROWS 6
#define SKEWED_STRIP_ROWS 8
#define STRIP_ROWS 12
#define BACKWARD_STRIP_ROWS 72 /* each strip computes two more rows than it writes */
/* Smaller batches do not repay a second launch, and smaller images have too much frame. */
#define LEAST_SKEWED_PIXELS (1 << 22)
#define LEAST_SKEWED_EDGE 128
#define LEAST_PAIRED_COLUMNS 120
/* For 32-bit offsets and indices, with room for those that pass the end by up to a block. */
#define MAX_NARROW (INT32_MAX - 2 * HRI_BLOCK)

/* Whether every group of pixels starts on a boundary that suits its vector loads or stores. */
static bool is_aligned(const hri_tensor *t, int pixels, int64_t extra_stride) {
    int64_t size = hri_type_size(t->type);
    int64_t bits =
        (int64_t)(uintptr_t)t->data | (t->strides[0] | t->strides[1] | extra_stride) * size;
    return (bits & (hri_min(pixels * size, 16) - 1)) == 0;
}

static bool is_interleaved(const hri_tensor *t) {
    return t->shape[3] <= HRI_GRADIENT_CHANNELS && t->strides[2] == t->shape[3] &&
           (t->strides[3] == 1 || t->shape[3] == 1);
}

static hri_image_layout layout_of(const hri_gradient *g) {
    if (is_interleaved(&g->images) && (!g->backward || is_interleaved(&g->d_images)))
        return HRI_INTERLEAVED;
    return g->images.strides[2] == 1 && !g->backward ? HRI_PLANAR : HRI_ANY_STRIDES;
}

static bool suits_vectors(const hri_gradient *g, hri_image_layout layout, int pixels) {
    const hri_tensor *images = &g->images;
    bool suits = layout != HRI_ANY_STRIDES && images->shape[3] <= HRI_GRADIENT_CHANNELS &&
                 images->shape[2] % pixels == 0 &&
                 is_aligned(images, pixels, layout == HRI_PLANAR ? images->strides[3] : 0) &&
                 (!g->backward || is_aligned(&g->d_images, pixels, 0));
    for (int i = 0; i < HRI_GRADIENT_OUTPUTS; i++)
        suits = suits && g->out[i].strides[2] == 1 && is_aligned(&g->out[i], pixels, 0);
    return suits;
}

static bool reaches_far(const hri_tensor *t) {
    int64_t reach = 0;
    for (int axis = 0; axis < t->rank; axis++)
        reach += hri_abs(t->strides[axis]) * (t->shape[axis] - 1);
    return reach > MAX_NARROW;
}

/* No output is broadcast, so its reach also bounds the number of strips. */
static bool needs_64_bits(const hri_gradient *g) {
    bool wide = g->images.shape[3] > MAX_NARROW || reaches_far(&g->images) ||
                (g->backward && reaches_far(&g->d_images));
    for (int i = 0; i < HRI_GRADIENT_OUTPUTS; i++)
        wide = wide || reaches_far(&g->out[i]);
    return wide;
}

static hri_view view_of(const hri_tensor *t) {
    return (hri_view){t->data, t->strides[0], t->strides[1], t->strides[2]};
}

/* How the images are cut into strips. */
typedef struct cut {
    int pixels; /* the adjacent ones that a thread takes */
    int64_t strip_rows, strips_across, threads_per_strip;
    int skew;
    bool frame;
} cut;

/* The strips' height that would just fill the GPU, with so many threads for a row of one image.
 * Longer strips read fewer rows twice; shorter ones give a small image enough threads. */
static int64_t filling_rows(const hri_gpu *gpu, const int64_t *shape, int64_t threads) {
    return shape[0] * shape[1] * threads / gpu->multiprocessors / HRI_THREADS_PER_MULTIPROCESSOR;
}

static cut cut_forward(const hri_gpu *gpu, const hri_gradient *g, hri_image_layout layout) {
    const int64_t *shape = g->images.shape, size = hri_type_size(g->out[0].type);
    /* Groups of doubles would leave room for too few threads. */
    const bool vectors = size < 8 && suits_vectors(g, layout, HRI_GRADIENT_PIXELS);
    const int64_t across = vectors ? shape[2] / HRI_GRADIENT_PIXELS : shape[2];
    const int64_t rows = hri_max(filling_rows(gpu, shape, across), 1);
    const bool is_bound_by_memory = vectors && size == 4;
    return (cut){.pixels = vectors ? HRI_GRADIENT_PIXELS : 1,
                 .strip_rows = hri_min(rows, is_bound_by_memory ? SHORT_STRIP_ROWS : STRIP_ROWS),
                 .strips_across = across,
                 .threads_per_strip = 1};
}

static cut cut_backward(const hri_gpu *gpu, const hri_gradient *g, hri_image_layout layout) {
    const int64_t *shape = g->images.shape;
    const int64_t threads = HRI_WARP * hri_ceil_div(shape[3], HRI_GRADIENT_CHANNELS);
    const int64_t rows =
        filling_rows(gpu, shape, threads * hri_ceil_div(shape[2], HRI_ADJOINT_LANES));
    /* Wider types or offsets, or more channels, would spill registers. Small images would leave
     * lanes idle. */
    const bool pairs = hri_type_size(g->images.type) == 2 && shape[3] <= 3 &&
                       rows >= HRI_ADJOINT_PIXELS && shape[2] >= LEAST_PAIRED_COLUMNS &&
                       suits_vectors(g, layout, HRI_ADJOINT_PIXELS) && !needs_64_bits(g);
    const int pixels = pairs ? HRI_ADJOINT_PIXELS : 1;
    return (cut){.pixels = pixels,
                 .strip_rows = hri_min(hri_max(rows, 4), BACKWARD_STRIP_ROWS / pixels),
                 .strips_across = hri_ceil_div(shape[2], (int64_t)HRI_ADJOINT_LANES * pixels),
                 .threads_per_strip = threads};
}

static hr_status launch(hri_queue queue, const hri_gradient *g, hri_image_layout layout, bool wide,
                        cut c) {
    const hri_tensor *images = &g->images;
    const hri_shape shape = {images->shape[0], images->shape[1], images->shape[2]};
    const hri_shape strips = {shape.batch, hri_ceil_div(shape.rows, c.strip_rows), c.strips_across};
    const int64_t channels = images->shape[3];
    hri_gradient_arguments arguments = {
        view_of(images),
        {view_of(&g->out[0]), view_of(&g->out[1]), view_of(&g->out[2])},
        channels,
        images->strides[3],
        shape,
        strips,
        (int32_t)c.strip_rows,
        g->border == HR_REFLECT101,
        c.frame,
        view_of(&g->d_images),
        g->d_images.strides[3]};
    hri_kernel kernel = {g->backward ? "ops/gradient/kernels/gradient_backward.cu"
                                     : "ops/gradient/kernels/gradient.cu",
                         {{"SRC", images->type},
                          {"WIDE", wide},
                          {"IN_DOUBLE", images->type == HRI_FLOAT64},
                          {"LAYOUT", layout},
                          {"PIXELS", c.pixels},
                          {"SKEW", c.skew},
                          {"CHANNELS", channels <= HRI_GRADIENT_CHANNELS ? (int)channels : 0},
                          {"STENCIL", g->stencil},
                          {"COMBINE", g->combine}}};
    int64_t threads = strips.batch * strips.rows * strips.cols * c.threads_per_strip;
    if (c.frame)
        threads = 2 * shape.batch * (shape.rows + shape.cols) + HRI_FRAME_EXTRA_ROWS * shape.cols;
    /* Small blocks spread a small image over all the multiprocessors. */
    bool few = !g->backward && threads < (int64_t)HRI_BLOCK * queue.gpu->multiprocessors;
    unsigned block = few ? HRI_WARP : HRI_BLOCK;
    return hri_kernel_launch_sized(queue, &kernel, hri_ceil_div(threads, block), block, &arguments);
}

static bool has_no_gaps(const hri_tensor *t) {
    return t->strides[1] == t->shape[2] * t->strides[2] &&
           (t->shape[0] == 1 || t->strides[0] == t->shape[1] * t->strides[1]);
}

static bool repays_a_skew(const hri_gradient *g, hri_image_layout layout) {
    const int64_t *shape = g->images.shape;
    bool repays = !g->backward && layout == HRI_INTERLEAVED && shape[2] % HRI_GRADIENT_PIXELS &&
                  hri_min(shape[1], shape[2]) >= LEAST_SKEWED_EDGE &&
                  shape[0] * shape[1] * shape[2] >= LEAST_SKEWED_PIXELS && has_no_gaps(&g->images);
    for (int i = 0; i < HRI_GRADIENT_OUTPUTS; i++)
        repays = repays && has_no_gaps(&g->out[i]);
    return repays;
}

/* The same pixels as one tall image with rows of another width. Before it and after it, a row and a
 * group of pixels are left for the kernel to read. */
static void refold(hri_tensor *t, int64_t cols) {
    const int64_t margin = cols + HRI_GRADIENT_PIXELS;
    t->data += margin * t->strides[2] * hri_type_size(t->type);
    t->shape[1] = (t->shape[0] * t->shape[1] * t->shape[2] - 2 * margin) / cols;
    t->shape[0] = 1;
    t->shape[2] = cols;
    t->strides[0] = 0;
    t->strides[1] = cols * t->strides[2];
}

/* Where the width is no multiple of 4, rows are not aligned. So a large batch is refolded to the
 * nearest width that is, and each thread walks down a slanted strip. That gives wrong values on the
 * images' borders, and none at the two ends. A second launch makes this frame. */
hr_status hri_gradient_launch(hri_queue queue, const hri_gradient *g) {
    const hri_image_layout layout = layout_of(g);
    const bool wide = needs_64_bits(g);
    if (repays_a_skew(g, layout)) {
        const int64_t cols = hri_round_up(g->images.shape[2] - 1, HRI_GRADIENT_PIXELS);
        hri_gradient tall = *g;
        refold(&tall.images, cols);
        for (int i = 0; i < HRI_GRADIENT_OUTPUTS; i++)
            refold(&tall.out[i], cols);
        cut c = cut_forward(queue.gpu, &tall, layout);
        c.skew = (int)(cols - g->images.shape[2]);
        c.strip_rows = hri_min(c.strip_rows, SKEWED_STRIP_ROWS);
        if (c.pixels > 1) {
            HRI_TRY(launch(queue, &tall, layout, wide, c));
            return launch(queue, g, layout, wide,
                          (cut){.pixels = 1, .strip_rows = 1, .frame = true});
        }
    }
    return launch(queue, g, layout, wide,
                  (g->backward ? cut_backward : cut_forward)(queue.gpu, g, layout));
}
