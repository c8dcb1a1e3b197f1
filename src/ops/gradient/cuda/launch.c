#include "ops/gradient/cuda/launch.h"

#include "cuda/kernel.h"
#include "ops/gradient/kernels/arguments.h"

#define MAX_STRIP_ROWS 6
#define MAX_BACKWARD_STRIP_ROWS 72 /* each strip computes two more rows than it writes */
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
} cut;

/* The strips' height that would just fill the GPU, with so many threads for a row of one image.
 * Longer strips read fewer rows twice; shorter ones give a small image enough threads. */
static int64_t filling_rows(const hri_gpu *gpu, const int64_t *shape, int64_t threads) {
    return shape[0] * shape[1] * threads / gpu->multiprocessors / HRI_THREADS_PER_MULTIPROCESSOR;
}

static cut cut_forward(const hri_gpu *gpu, const hri_gradient *g, hri_image_layout layout) {
    const int64_t *shape = g->images.shape;
    const bool vectors = suits_vectors(g, layout, HRI_GRADIENT_PIXELS);
    const int64_t across = vectors ? shape[2] / HRI_GRADIENT_PIXELS : shape[2];
    const int64_t rows = hri_max(filling_rows(gpu, shape, across), 1);
    return (cut){vectors ? HRI_GRADIENT_PIXELS : 1,
                 hri_min(rows, vectors ? MAX_STRIP_ROWS : 2 * MAX_STRIP_ROWS), across, 1};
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
    return (cut){pixels, hri_min(hri_max(rows, 4), MAX_BACKWARD_STRIP_ROWS),
                 hri_ceil_div(shape[2], (int64_t)HRI_ADJOINT_LANES * pixels), threads};
}

hr_status hri_gradient_launch(hri_queue queue, const hri_gradient *g) {
    const hri_tensor *images = &g->images;
    const hri_image_layout layout = layout_of(g);
    const cut c = (g->backward ? cut_backward : cut_forward)(queue.gpu, g, layout);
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
        view_of(&g->d_images),
        g->d_images.strides[3]};
    hri_kernel kernel = {g->backward ? "ops/gradient/kernels/gradient_backward.cu"
                                     : "ops/gradient/kernels/gradient.cu",
                         {{"SRC", images->type},
                          {"WIDE", needs_64_bits(g)},
                          {"IN_DOUBLE", images->type == HRI_FLOAT64},
                          {"LAYOUT", layout},
                          {"PIXELS", c.pixels},
                          {"CHANNELS", channels <= HRI_GRADIENT_CHANNELS ? (int)channels : 0},
                          {"STENCIL", g->stencil},
                          {"COMBINE", g->combine}}};
    int64_t threads = strips.batch * strips.rows * strips.cols * c.threads_per_strip;
    /* Small blocks spread a small image over all the multiprocessors. */
    bool few = !g->backward && threads < (int64_t)HRI_BLOCK * queue.gpu->multiprocessors;
    unsigned block = few ? HRI_WARP : HRI_BLOCK;
    return hri_kernel_launch_sized(queue, &kernel, hri_ceil_div(threads, block), block, &arguments);
}
