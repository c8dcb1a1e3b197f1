/* Launches, and the limits that they must respect. */
#include "fake_cuda/driver/module.h"

#include <stdio.h>
#include <string.h>

enum { MAX_PARAMETER_BYTES = 32764 };

typedef struct launch {
    void *function;
    fake_dim3 grid, block;
    unsigned shared_bytes;
    size_t parameter_bytes;
    _Alignas(max_align_t) char parameters[MAX_PARAMETER_BYTES]; /* queued only as far as used */
} launch;

int cuFuncGetAttribute(int *value, int attribute, void *handle) {
    FAKE_ENTER_CONTEXT();
    const fake_function *function = fake_find(FAKE_FUNCTION, handle);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *value = function->max_threads;
    else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *value = function->static_shared;
    else if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
        *value = function->registers;
    else if (attribute == HRI_CU_FUNC_ATTRIBUTE_PTX_VERSION)
        *value = fake_ptx_version(function);
    else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        *value = function->max_dynamic_shared;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

int cuFuncSetAttribute(void *handle, int attribute, int value) {
    FAKE_ENTER_CONTEXT();
    fake_function *function = fake_find(FAKE_FUNCTION, handle);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute == HRI_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
        return CUDA_SUCCESS;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
        value > FAKE_SHARED_OPT_IN - function->static_shared)
        return CUDA_ERROR_INVALID_VALUE;
    function->max_dynamic_shared = value;
    return CUDA_SUCCESS;
}

static bool within(fake_dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static int check_limits(const fake_function *function, fake_dim3 grid, fake_dim3 block,
                        unsigned shared_bytes) {
    unsigned threads = block.x * block.y * block.z;
    if (!within(grid, INT32_MAX, FAKE_MAX_GRID_YZ, FAKE_MAX_GRID_YZ) ||
        !within(block, FAKE_MAX_THREADS, FAKE_MAX_THREADS, FAKE_MAX_BLOCK_Z) ||
        threads > FAKE_MAX_THREADS || shared_bytes > (unsigned)function->max_dynamic_shared)
        return CUDA_ERROR_INVALID_VALUE;
    if (threads * (unsigned)function->registers > FAKE_REGISTERS)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    return threads > (unsigned)function->max_threads ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static int pack(const fake_function *function, void **parameters, launch *job) {
    job->parameter_bytes = 0;
    for (unsigned i = 0; i < function->parameter_count; i++) {
        size_t offset = function->parameters[i].offset, bytes = function->parameters[i].bytes;
        if (!parameters || !parameters[i] || offset + bytes > sizeof job->parameters)
            return CUDA_ERROR_INVALID_VALUE;
        memset(job->parameters + job->parameter_bytes, 0, offset - job->parameter_bytes);
        memcpy(job->parameters + offset, parameters[i], bytes);
        job->parameter_bytes = offset + bytes;
    }
    return CUDA_SUCCESS;
}

static void record(const launch *job, const char *name, void *stream) {
    fake_cuda_launch entry = {
        .grid = {job->grid.x, job->grid.y, job->grid.z},
        .block = {job->block.x, job->block.y, job->block.z},
        .shared_bytes = job->shared_bytes,
        .device = fake_current()->device,
        .stream = stream,
        .parameter_bytes = job->parameter_bytes,
    };
    snprintf(entry.name, sizeof entry.name, "%s", name);
    size_t room = sizeof entry.parameters;
    memcpy(entry.parameters, job->parameters,
           job->parameter_bytes < room ? job->parameter_bytes : room);
    fake_record_launch(&entry);
    fake_counts(entry.device)->launches++;
}

/* Each block is exposed as it is first touched, but printf reads its strings unchecked. */
static void expose_arguments(const launch *job) {
    for (size_t at = 0; at + sizeof(void *) <= job->parameter_bytes; at += sizeof(void *)) {
        void *address;
        memcpy(&address, job->parameters + at, sizeof address);
        fake_block *block = fake_block_near(address);
        if (block && block->usable && block->device == fake_running()->device)
            fake_expose(block);
    }
}

static void run_launch(void *payload) {
    launch *job = payload;
    const fake_function *function = fake_find(FAKE_FUNCTION, job->function);
    if (!function) {
        fake_fault(CUDA_ERROR_LAUNCH_FAILED, "a graph launched a kernel of an unloaded module");
        return;
    }
    const hr_kernel *kernel = fake_running()->error ? NULL : fake_translated(function);
    if (kernel) {
        expose_arguments(job);
        fake_run_grid(function, kernel, job->grid, job->block, job->shared_bytes, job->parameters);
    }
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *handle, int threads,
                                                size_t shared_bytes) {
    FAKE_ENTER_CONTEXT();
    const fake_function *function = fake_find(FAKE_FUNCTION, handle);
    if (!function || threads < 1)
        return function ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    const int by_threads = 2 * FAKE_MAX_THREADS / threads;
    const int by_shared =
        (FAKE_SHARED_OPT_IN + 1024) / (function->static_shared + (int)shared_bytes + 1024);
    *blocks = by_threads < by_shared ? by_threads : by_shared;
    return CUDA_SUCCESS;
}

static int queue(void *handle, const hri_cu_launch *shape, void **parameters, void **extra) {
    void *stream_handle = shape->stream;
    const unsigned shared_bytes = shape->shared_bytes;
    fake_stream *stream;
    FAKE_TRY(fake_open_stream(stream_handle, &stream));
    const fake_function *function = fake_find(FAKE_FUNCTION, handle);
    if (!function || function->object.context != fake_current())
        return CUDA_ERROR_INVALID_HANDLE;
    if (extra)
        return CUDA_ERROR_NOT_SUPPORTED;
    launch job;
    job.function = handle;
    job.shared_bytes = shared_bytes;
    job.grid = (fake_dim3){shape->grid[0], shape->grid[1], shape->grid[2]};
    job.block = (fake_dim3){shape->block[0], shape->block[1], shape->block[2]};
    FAKE_TRY(check_limits(function, job.grid, job.block, shared_bytes));
    FAKE_TRY(pack(function, parameters, &job));
    record(&job, function->name, stream_handle);
    fake_enqueue(stream, run_launch, &job, offsetof(launch, parameters) + job.parameter_bytes);
    return CUDA_SUCCESS;
}

int cuLaunchKernel(void *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **parameters, void **extra) {
    FAKE_ENTER_CONTEXT();
    const hri_cu_launch shape = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, NULL, 0};
    return queue(handle, &shape, parameters, extra);
}

/* Any launch here may have a barrier for its grid, so the attributes change nothing. */
int cuLaunchKernelEx(const hri_cu_launch *shape, void *handle, void **parameters, void **extra) {
    FAKE_ENTER_CONTEXT();
    return queue(handle, shape, parameters, extra);
}
