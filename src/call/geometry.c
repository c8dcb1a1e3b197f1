#include "call/geometry.h"

#include <inttypes.h>

#include "core/tensor.h"

/* The same for every compute capability that CUDA 12 and 13 support. */
#define MOST_THREADS 1024
#define MOST_CLUSTER 16
static const int64_t most_block[3] = {1024, 1024, 64}, most_grid[3] = {INT32_MAX, 65535, 65535};

void hri_geometry_default_block(hri_geometry *geometry, int rank) {
    static const int64_t blocks[3][3] = {{256, 1, 1}, {32, 8, 1}, {32, 4, 2}};
    memcpy(geometry->block, blocks[hri_max(rank, 1) - 1], sizeof geometry->block);
    geometry->block_is_default = true;
}

hri_geometry hri_geometry_of(const unsigned grid[3], const unsigned block[3], size_t shared) {
    return (hri_geometry){.grid = {grid[0], grid[1], grid[2]},
                          .block = {block[0], block[1], block[2]},
                          .shared = shared > INT64_MAX ? INT64_MAX : (int64_t)shared};
}

bool hri_geometry_is_empty(const hri_geometry *geometry) {
    return geometry->grid[0] == 0 || geometry->grid[1] == 0 || geometry->grid[2] == 0;
}

static int64_t threads(const hri_geometry *geometry) {
    return geometry->block[0] * geometry->block[1] * geometry->block[2];
}

hr_status hri_geometry_check_block(const hri_geometry *geometry) {
    for (int axis = 0; axis < 3; axis++)
        if (geometry->block[axis] < 1 || geometry->block[axis] > most_block[axis])
            return HRI_REFUSE("block has %" PRId64 " threads on axis %c, and the limit is 1 to "
                              "%" PRId64 ". Choose a block in that range.",
                              geometry->block[axis], "xyz"[axis], most_block[axis]);
    if (threads(geometry) > MOST_THREADS)
        return HRI_REFUSE("block %s has %" PRId64 " threads, and the limit is %d. Use a smaller "
                          "block and a larger grid.",
                          hri_shape_text(3, geometry->block).text, threads(geometry), MOST_THREADS);
    return HR_OK;
}

static hr_status fit_block(hri_geometry *geometry, const hri_loaded_kernel *kernel) {
    for (int axis = 2; axis >= 0 && geometry->block_is_default; axis--)
        while (threads(geometry) > kernel->most_threads && geometry->block[axis] > 1)
            geometry->block[axis] /= 2;
    if (threads(geometry) <= kernel->most_threads)
        return HR_OK;
    return HRI_REFUSE("block has %" PRId64 " threads, and this kernel's limit is %d, from its %d "
                      "registers a thread or its __launch_bounds__. Use a smaller block.",
                      threads(geometry), kernel->most_threads, kernel->registers);
}

static hr_status fit_shared(int64_t shared, const hri_loaded_kernel *kernel) {
    int room = kernel->most_shared - kernel->static_shared;
    if (shared > room)
        return HRI_REFUSE("shared is %" PRId64 " bytes, and the limit is %d: the GPU's %d a block, "
                          "less the %d that the kernel declares. Use smaller tiles.",
                          shared, room, kernel->most_shared, kernel->static_shared);
    return HR_OK;
}

static hr_status fit_cluster(hri_geometry *geometry, int axis) {
    const int64_t blocks = geometry->grid[axis], cluster = geometry->cluster[axis];
    if (blocks % cluster && !geometry->grid_counts_threads)
        return HRI_REFUSE("grid has %" PRId64 " blocks on axis %c, which is not a multiple of the "
                          "cluster's %" PRId64 ". Round the grid up, as over() does.",
                          blocks, "xyz"[axis], cluster);
    geometry->grid[axis] = blocks > most_grid[axis] ? blocks : hri_round_up(blocks, cluster);
    return HR_OK;
}

hr_status hri_geometry_check_cluster(const int64_t cluster[3]) {
    int64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++)
        blocks *= hri_min(cluster[axis], MOST_CLUSTER + 1);
    if (blocks < 1 || blocks > MOST_CLUSTER)
        return HRI_REFUSE("cluster is %s. Choose one of 1 to %d blocks.",
                          hri_shape_text(3, cluster).text, MOST_CLUSTER);
    return HR_OK;
}

static hr_status check_residence(const hri_geometry *geometry, const hri_device *device,
                                 const hri_loaded_kernel *loaded) {
    int each;
    HRI_TRY(device->resident_blocks(loaded, (int)threads(geometry), geometry->shared, &each));
    const int64_t blocks = geometry->grid[0] * geometry->grid[1] * geometry->grid[2],
                  room = (int64_t)each * loaded->multiprocessors;
    if (blocks > room)
        return HRI_REFUSE("grid has %" PRId64 " blocks, and the GPU holds %" PRId64 " of these at "
                          "once. A cooperative launch, as a barrier for the whole grid needs, must "
                          "fit. Use fewer blocks, and loop in the kernel.",
                          blocks, room);
    return HR_OK;
}

hr_status hri_geometry_fit_kernel(hri_geometry *geometry, const hri_user_kernel *kernel,
                                  const hri_loaded_kernel *loaded) {
    const hri_device *device = kernel->program->device;
    const bool is_own = kernel->cluster[0] != 0;
    if (is_own && geometry->cluster[0] &&
        memcmp(geometry->cluster, kernel->cluster, sizeof kernel->cluster) != 0)
        return HRI_REFUSE("cluster differs from the kernel's __cluster_dims__, which are %s. Leave "
                          "it out.",
                          hri_shape_text(3, kernel->cluster).text);
    if (geometry->cluster[0] && device->streams && !loaded->has_clusters)
        return HRI_REFUSE("cluster needs sm_90 or later, and this GPU is older. Leave it out.");
    if (is_own)
        memcpy(geometry->cluster, kernel->cluster, sizeof kernel->cluster);
    geometry->is_cooperative |= kernel->is_cooperative;
    HRI_TRY(hri_geometry_fit(geometry, loaded));
    return geometry->is_cooperative && device->resident_blocks
               ? check_residence(geometry, device, loaded)
               : HR_OK;
}

hr_status hri_geometry_fit(hri_geometry *geometry, const hri_loaded_kernel *kernel) {
    if (kernel)
        HRI_TRY(fit_block(geometry, kernel));
    for (int axis = 0; axis < 3; axis++) {
        if (geometry->grid_counts_threads)
            geometry->grid[axis] = (geometry->grid[axis] - 1) / geometry->block[axis] + 1;
        if (geometry->cluster[0])
            HRI_TRY(fit_cluster(geometry, axis));
        if (geometry->grid[axis] > most_grid[axis])
            return HRI_REFUSE("grid has %" PRId64 " blocks on axis %c, and the limit is %" PRId64
                              ". Put the longest axis on x, or loop in the kernel.",
                              geometry->grid[axis], "xyz"[axis], most_grid[axis]);
    }
    geometry->grid_counts_threads = false;
    return kernel ? fit_shared(geometry->shared, kernel) : HR_OK;
}
