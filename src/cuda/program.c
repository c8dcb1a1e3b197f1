#include "cuda/program.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/reports.h"
#include "cuda/sticky.h"

#define SHARED_WITHOUT_OPTING_IN (INT64_C(48) * 1024)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static hr_status refuse_architecture(const hri_gpu *gpu) {
    return HRI_FAIL(HR_ERROR_DEVICE,
                    "This code was not built for cuda:%d, which is sm_%d. Load it with "
                    "arch=\"sm_%d\", or with no arch. For a bundle, add that to --arch.",
                    gpu->ordinal, gpu->arch, gpu->arch);
}

static hr_status refuse_ptx(const hri_gpu *gpu) {
    return HRI_FAIL(HR_ERROR_DEVICE,
                    "This bundle has no binary for cuda:%d, and the driver is too old for its PTX. "
                    "Update the driver, or add sm_%d to the bundle's --arch.",
                    gpu->ordinal, gpu->arch);
}

static hr_status check_runtime(const char *error, const char *symbol, const hri_gpu *gpu) {
    if (!error)
        return HR_OK;
    if (strcmp(error, "cudaErrorNoKernelImageForDevice") == 0)
        return refuse_architecture(gpu);
    if (strcmp(error, "cudaErrorUnsupportedPtxVersion") == 0)
        return refuse_ptx(gpu);
    bool too_new = strcmp(error, "cudaErrorInsufficientDriver") == 0;
    hri_set_error("The CUDA runtime could not load %s on cuda:%d: %s.%s", symbol, gpu->ordinal,
                  error,
                  too_new ? " nvcc is newer than the driver. Update the driver, or point "
                            "CUDA_HOME at an older toolkit."
                          : "");
    return hri_sticky_or(HR_ERROR_DEVICE);
}

static hr_status load_module(const hri_program *program, const hri_gpu *gpu, void **module) {
    for (size_t i = 0; i < program->cubin_count; i++) {
        int result = hri_cu.cuModuleLoadData(module, program->cubins[i]);
        if (result != HRI_CUDA_ERROR_NO_BINARY_FOR_GPU)
            return hri_cu_check(result, "cuModuleLoadData");
    }
    static const char mark[] = "\n.target sm_";
    const char *target = program->ptx ? strstr(program->ptx, mark) : NULL;
    if (!target || strtol(target + strlen(mark), NULL, 10) > gpu->arch)
        return refuse_architecture(gpu);
    int result = hri_cu.cuModuleLoadData(module, program->ptx);
    return result == HRI_CUDA_ERROR_UNSUPPORTED_PTX_VERSION
               ? refuse_ptx(gpu)
               : hri_cu_check(result, "cuModuleLoadData");
}

static hr_status get_module(hri_program *program, const hri_gpu *gpu, void **module) {
    pthread_mutex_lock(&lock);
    const unsigned long long context = gpu->context_id;
    *module = program->on[gpu->ordinal].module_context == context ? program->on[gpu->ordinal].module
                                                                  : NULL;
    hr_status status = *module ? HR_OK : load_module(program, gpu, module);
    if (status == HR_OK) {
        program->on[gpu->ordinal].module = *module;
        program->on[gpu->ordinal].module_context = context;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static hr_status load_kernel(hri_program *program, const char *symbol, const hri_gpu *gpu,
                             hri_loaded_kernel *kernel) {
    if (program->shim.function) {
        HRI_TRY(check_runtime(program->shim.function(symbol, &kernel->function), symbol, gpu));
    } else {
        void *module;
        HRI_TRY(get_module(program, gpu, &module));
        HRI_TRY(HRI_CU(cuModuleGetFunction, &kernel->function, module, symbol));
    }
    HRI_TRY(HRI_CU(cuFuncGetAttribute, &kernel->most_threads,
                   HRI_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function));
    HRI_TRY(HRI_CU(cuFuncGetAttribute, &kernel->registers, HRI_CU_FUNC_ATTRIBUTE_NUM_REGS,
                   kernel->function));
    HRI_TRY(HRI_CU(cuFuncGetAttribute, &kernel->static_shared,
                   HRI_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function));
    kernel->multiprocessors = gpu->multiprocessors;
    kernel->has_clusters = gpu->arch >= 90;
    HRI_TRY(HRI_CU(cuDeviceGetAttribute, &kernel->resident_threads,
                   HRI_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, gpu->device));
    return HRI_CU(cuDeviceGetAttribute, &kernel->most_shared,
                  HRI_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu->device);
}

/* The driver has chosen among the architectures. */
static hr_status find_checks(const hri_user_kernel *kernel, hri_loaded_kernel *loaded) {
    int architecture = kernel->check_count ? kernel->checks->architecture : 0;
    if (kernel->check_count > 1)
        HRI_TRY(HRI_CU(cuFuncGetAttribute, &architecture, HRI_CU_FUNC_ATTRIBUTE_PTX_VERSION,
                       loaded->function));
    for (size_t i = 0; i < kernel->check_count && !loaded->checks; i++)
        loaded->checks = kernel->checks[i].architecture == architecture ? &kernel->checks[i] : NULL;
    return loaded->checks || kernel->check_count == 0
               ? HR_OK
               : HRI_FAIL(HR_ERROR_DEVICE,
                          "The driver loaded %s for sm_%d, for which it was not built. Load it "
                          "with one arch.",
                          kernel->symbol, architecture);
}

hr_status hri_cuda_load(const hri_scope *scope, hri_program *program, hri_user_kernel *kernel,
                        const hri_loaded_kernel **loaded) {
    const hri_gpu *gpu = scope->gpu;
    hri_loaded_kernel *earlier = kernel->loaded[gpu->ordinal];
    *loaded = earlier;
    if (earlier && earlier->context_id == gpu->context_id)
        return HR_OK;
    hri_loaded_kernel found = {.context_id = gpu->context_id, .older = earlier};
    HRI_TRY(load_kernel(program, kernel->symbol, gpu, &found));
    HRI_TRY(hri_cuda_lend_variables(scope, program));
    HRI_TRY(find_checks(kernel, &found));
    if (found.checks && found.checks->layout)
        HRI_TRY(hri_cuda_watch(gpu, &found));
    hri_loaded_kernel *kept = malloc(sizeof *kept);
    if (!kept)
        return HRI_NO_MEMORY(sizeof *kept, "a kernel");
    *kept = found;
    if (!atomic_compare_exchange_strong(&kernel->loaded[gpu->ordinal], &earlier, kept))
        free(kept);
    *loaded = kernel->loaded[gpu->ordinal];
    return HR_OK;
}

hr_status hri_cuda_variable(const hri_scope *scope, hri_program *program, const char *symbol,
                            void **address) {
    const hri_gpu *gpu = scope->gpu;
    if (program->shim.variable)
        return check_runtime(program->shim.variable(symbol, address), symbol, gpu);
    void *module;
    size_t bytes;
    HRI_TRY(get_module(program, gpu, &module));
    return HRI_CU(cuModuleGetGlobal, address, &bytes, module, symbol);
}

static hr_status fill_tables(const hri_scope *scope, hri_program *program, void *stream) {
    for (const hri_borrowed *each = program->borrowed;
         each < program->borrowed + program->borrowed_count; each++) {
        void *table, *address;
        HRI_TRY(hri_cuda_variable(scope, program, each->table, &table));
        HRI_TRY(hri_cuda_variable(scope, each->owner, each->symbol, &address));
        /* The driver has read pageable memory by the time that this returns. */
        HRI_TRY(
            HRI_CU(cuMemcpyAsync, (void **)table + each->slot, &address, sizeof address, stream));
    }
    return HRI_CU(cuStreamSynchronize, stream);
}

hr_status hri_cuda_lend_variables(const hri_scope *scope, hri_program *program) {
    const hri_gpu *gpu = scope->gpu;
    const unsigned long long context = gpu->context_id + 1;
    if (program->borrowed_count == 0 || program->on[gpu->ordinal].lent_context == context)
        return HR_OK;
    void *stream; /* The call's own may be busy, or under capture. */
    HRI_TRY(HRI_CU(cuStreamCreate, &stream, HRI_CU_STREAM_NON_BLOCKING));
    hr_status status = fill_tables(scope, program, stream);
    hri_cu.cuStreamDestroy(stream);
    if (status == HR_OK)
        program->on[gpu->ordinal].lent_context = context;
    return status;
}

hr_status hri_cuda_allow_shared(const hri_loaded_kernel *kernel, int64_t bytes) {
    if (bytes + kernel->static_shared <= SHARED_WITHOUT_OPTING_IN)
        return HR_OK;
    /* Every time, because the user's host code may set it too. */
    return HRI_CU(cuFuncSetAttribute, kernel->function,
                  HRI_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  kernel->most_shared - kernel->static_shared);
}

hr_status hri_check_reach(const char *name, hri_allocation allocation, int gpu) {
    HRI_TRY(allocation.status);
    if (hri_is_sticky(allocation.result))
        return hri_cu_failure(allocation.result, "cuPointerGetAttributes");
    if (allocation.memory == HRI_PAGEABLE)
        return HRI_REFUSE("%s is in host memory, which a kernel on cuda:%d cannot reach. Move it "
                          "to that GPU, or pin it. To run the kernel on the CPU, load it with "
                          "device=\"cpu\".",
                          name, gpu);
    if (allocation.memory == HRI_DEVICE && allocation.gpu != gpu)
        return HRI_REFUSE("%s is on cuda:%d, but the kernel runs on cuda:%d. Move all of its "
                          "arrays to one GPU.",
                          name, allocation.gpu, gpu);
    return HR_OK;
}
