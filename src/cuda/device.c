/* A GPU as a device. */
#include "cuda/backend.h"
#include "cuda/program.h"
#include "cuda/reports.h"
#include "cuda/sticky.h"
#include "cuda/stream.h"

#define PORTABLE_CLUSTER 8

static hr_status enter(int *gpu, hri_scope *scope) {
    if (*gpu == HRI_UNCHOSEN)
        HRI_TRY(hri_gpu_find_current(gpu));
    return hri_gpu_enter(*gpu, scope);
}

/* Only parts of a host array may be registered. */
static hr_status reach(int gpu, const char *name, const char *begin, const char *end) {
    for (const char *at = begin; at < end;) {
        hri_allocation allocation = hri_allocation_of(at);
        HRI_TRY(hri_check_reach(name, allocation, gpu));
        const char *next = (const char *)(allocation.begin + allocation.bytes);
        at = next > at ? next : at < end - 1 ? end - 1 : end;
    }
    return HR_OK;
}

static hr_status locate(int gpu, const char *name, const char *address, hri_memory_type *memory) {
    hri_allocation allocation = hri_allocation_of(address);
    if (allocation.status == HR_OK && allocation.memory == HRI_PAGEABLE)
        allocation = hri_allocation_of(address - 1);
    *memory = allocation.memory;
    return hri_check_reach(name, allocation, gpu);
}

static hr_status resident_blocks(const hri_loaded_kernel *kernel, int threads, int64_t shared,
                                 int *count) {
    HRI_TRY(hri_cuda_allow_shared(kernel, shared));
    return HRI_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, count, kernel->function, threads,
                  (size_t)shared);
}

static hr_status launch_with_attributes(const hri_loaded_kernel *kernel,
                                        const hri_geometry *geometry, void *stream, void **values) {
    const int64_t *cluster = geometry->cluster;
    hri_cu_launch_attribute attributes[2];
    hri_cu_launch launch = {
        .shared_bytes = (unsigned)geometry->shared, .stream = stream, .attributes = attributes};
    for (int axis = 0; axis < 3; axis++) {
        launch.grid[axis] = (unsigned)geometry->grid[axis];
        launch.block[axis] = (unsigned)geometry->block[axis];
    }
    if (geometry->is_cooperative)
        attributes[launch.attribute_count++] =
            (hri_cu_launch_attribute){HRI_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    if (cluster[0])
        attributes[launch.attribute_count++] = (hri_cu_launch_attribute){
            HRI_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            {(unsigned)cluster[0], (unsigned)cluster[1], (unsigned)cluster[2]}};
    if (cluster[0] * cluster[1] * cluster[2] > PORTABLE_CLUSTER)
        HRI_TRY(HRI_CU(cuFuncSetAttribute, kernel->function,
                       HRI_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    return HRI_CU(cuLaunchKernelEx, &launch, kernel->function, values, NULL);
}

static hr_status launch(const hri_loaded_kernel *kernel, const hri_geometry *geometry, void *stream,
                        void **values) {
    const int64_t *grid = geometry->grid, *block = geometry->block;
    HRI_TRY(hri_cuda_allow_shared(kernel, geometry->shared));
    if (geometry->is_cooperative || geometry->cluster[0])
        return launch_with_attributes(kernel, geometry, stream, values);
    return HRI_CU(cuLaunchKernel, kernel->function, (unsigned)grid[0], (unsigned)grid[1],
                  (unsigned)grid[2], (unsigned)block[0], (unsigned)block[1], (unsigned)block[2],
                  (unsigned)geometry->shared, stream, values, NULL);
}

static hr_status wait_unless_captured(int gpu, void *stream) {
    bool capturing = false;
    hr_status status = hri_stream_is_capturing(gpu, stream, &capturing);
    if (!capturing) /* The caller is about to give memory up, so it waits even if it cannot tell. */
        HRI_TRY(hri_stream_wait(gpu, stream));
    return status;
}

static bool may_be_pinned(const void *address) {
    hri_allocation allocation = hri_allocation_of(address);
    return allocation.memory != HRI_PAGEABLE || allocation.status != HR_OK;
}

static hr_status upload(void *stream, char *dst, const char *src, int64_t bytes) {
    return HRI_CU(cuMemcpyAsync, dst, src, (size_t)bytes, stream);
}

static hr_status settle(void *stream, const char *culprit) {
    int capturing = 0;
    int result = hri_cu.cuStreamIsCapturing(stream, &capturing);
    if (result == 0 && !capturing)
        result = hri_cu.cuStreamSynchronize(stream);
    return result == 0 ? HR_OK : hri_cu_blame(result, "cuStreamSynchronize", culprit);
}

static const hri_streams streams = {.in_use = hri_cuda_running,
                                    .current = hri_gpu_current,
                                    .is_capturing = hri_stream_is_capturing,
                                    .follow = hri_stream_follow,
                                    .drain = hri_stream_wait,
                                    .drain_all = hri_gpu_wait,
                                    .may_be_pinned = may_be_pinned,
                                    .note_launch = hri_sticky_note_launch,
                                    .is_watched = hri_cuda_is_watched,
                                    .has_reports = hri_cuda_has_reports,
                                    .collect_reports = hri_cuda_collect_reports,
                                    .drain_used = hri_cuda_drain_used,
                                    .wait_briefly = hri_cuda_wait_briefly,
                                    .upload = upload,
                                    .settle = settle};

const hri_device hri_cuda_device = {.allocate = hri_cuda_allocate,
                                    .free = hri_cuda_free,
                                    .copy = hri_cuda_copy,
                                    .enter = enter,
                                    .leave = hri_gpu_leave,
                                    .reach = reach,
                                    .locate = locate,
                                    .load = hri_cuda_load,
                                    .variable = hri_cuda_variable,
                                    .launch = launch,
                                    .wait = wait_unless_captured,
                                    .lend_variables = hri_cuda_lend_variables,
                                    .allow_shared = hri_cuda_allow_shared,
                                    .resident_blocks = resident_blocks,
                                    .streams = &streams};
