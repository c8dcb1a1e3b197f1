#include "ops/gradient/cuda/launch.h"

#include "cuda/kernel.h"
#include "ops/gradient/kernels/arguments.h"

#define MAX_STRIP_ROWS 6
#define MAX_BACKWARD_STRIP_ROWS 72 /* each strip computes two more rows than it writes */

/* Whether every group of pixels starts on a boundary that suits its vector loads or stores. */
static bool is_aligned(const hri_tensor *t, int64_t extra_stride) {
    int64_t size = hri_type_size(t->type);
    int64_t bits =
        (int64_t)(uintptr_t)t->data | (t->strides[0] | t->strides[1] | extra_stride) * size;
    return bits % hri_min(HRI_GRADIENT_PIXELS * size, 16) == 0;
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

/* The adjacent pixels that one thread takes. */
static int pixels_of(const hri_gradient *g, hri_image_layout layout) {
    const hri_tensor *images = &g->images;
    bool vectors = layout != HRI_ANY_STRIDES && !g->backward &&
                   images->shape[3] <= HRI_GRADIENT_CHANNELS &&
                   images->shape[2] % HRI_GRADIENT_PIXELS == 0 &&
                   is_aligned(images, layout == HRI_PLANAR ? images->strides[3] : 0);
    for (int i = 0; i < HRI_GRADIENT_OUTPUTS; i++)
        vectors = vectors && g->out[i].strides[2] == 1 && is_aligned(&g->out[i], 0);
    return vectors ? HRI_GRADIENT_PIXELS : 1;
}

static hri_view view_of(const hri_tensor *t) {
    return (hri_view){t->data, t->strides[0], t->strides[1], t->strides[2]};
}

/* The threads that one row of the batch takes. */
static int64_t threads_across(const hri_gradient *g, int pixels) {
    const int64_t *shape = g->images.shape;
    if (!g->backward)
        return shape[0] * shape[2] / pixels;
    return shape[0] * hri_ceil_div(shape[2], HRI_ADJOINT_COLUMNS) * HRI_WARP *
           hri_ceil_div(shape[3], HRI_GRADIENT_CHANNELS);
}

hr_status hri_gradient_launch(hri_queue queue, const hri_gradient *g) {
    const hri_tensor *images = &g->images;
    hri_image_layout layout = layout_of(g);
    int pixels = pixels_of(g, layout);
    hri_shape shape = {images->shape[0], images->shape[1], images->shape[2]};
    int64_t channels = images->shape[3], across = threads_across(g, pixels);
    /* Longer strips read fewer rows twice; shorter ones give a small image enough threads. */
    int64_t strip =
        across * shape.rows / queue.gpu->multiprocessors / HRI_THREADS_PER_MULTIPROCESSOR;
    strip = g->backward
                ? hri_min(hri_max(strip, 4), MAX_BACKWARD_STRIP_ROWS)
                : hri_min(hri_max(strip, 1), pixels == 1 ? 2 * MAX_STRIP_ROWS : MAX_STRIP_ROWS);
    hri_gradient_arguments arguments = {
        view_of(images),
        {view_of(&g->out[0]), view_of(&g->out[1]), view_of(&g->out[2])},
        channels,
        images->strides[3],
        shape,
        (int32_t)strip,
        g->border == HR_REFLECT101,
        view_of(&g->d_images),
        g->d_images.strides[3]};
    hri_kernel kernel = {g->backward ? "ops/gradient/kernels/gradient_backward.cu"
                                     : "ops/gradient/kernels/gradient.cu",
                         {{"SRC", images->type},
                          {"OUT", g->out[0].type},
                          {"IN_DOUBLE", images->type == HRI_FLOAT64},
                          {"LAYOUT", layout},
                          {"PIXELS", pixels},
                          {"CHANNELS", channels <= HRI_GRADIENT_CHANNELS ? (int)channels : 0},
                          {"STENCIL", g->stencil},
                          {"COMBINE", g->combine}}};
    int64_t threads = across * hri_ceil_div(shape.rows, strip);
    /* Small blocks spread a small image over all the multiprocessors. */
    bool few = !g->backward && threads < (int64_t)HRI_BLOCK * queue.gpu->multiprocessors;
    unsigned block = few ? HRI_WARP : HRI_BLOCK;
    return hri_kernel_launch_sized(queue, &kernel, hri_ceil_div(threads, block), block, &arguments);
}
