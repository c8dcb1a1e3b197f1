#include "cuda/driver.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/library.h"
#include "core/once.h"
#include "cuda/sticky.h"

#define OLDEST_DRIVER 12000

hri_driver hri_cu;

static hri_once opening, starting;
static atomic_bool started, forked;
static int version, gpu_count;

static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static hri_gpu gpus[HRI_MAX_GPUS];
static atomic_bool gpu_ready[HRI_MAX_GPUS];

static hr_status refuse_fork(void) {
    return HRI_FAIL(
        HR_ERROR_DEVICE,
        "CUDA cannot be used here: this process was forked after its parent started CUDA. Start "
        "workers with spawn (multiprocessing.get_context(\"spawn\")), or keep them on the CPU.");
}

hr_status hri_cu_blame(int result, const char *function, const char *culprit) {
    const char *name = NULL, *text = NULL;
    hri_cu.cuGetErrorName(result, &name);
    hri_cu.cuGetErrorString(result, &text);
    hri_set_error("%s (%d): %s.", name ? name : "an unknown error", result,
                  text ? text : "no description");
    if (hri_is_sticky(result))
        return hri_sticky_failure(culprit);
    return HRI_FAIL(result == HRI_CUDA_ERROR_OUT_OF_MEMORY ? HR_ERROR_DEVICE_MEMORY
                                                           : HR_ERROR_DEVICE,
                    "%s failed with %s", function, hr_last_error());
}

hr_status hri_cu_failure(int result, const char *function) {
    return hri_cu_blame(result, function, NULL);
}

static hr_status open_driver(bool *lasting) {
    static const char *const names[] = {"libcuda.so.1", NULL};
    static const hri_symbol symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(hri_driver, name)},
        HRI_DRIVER_FUNCTIONS(X)
#undef X
    };
    void *library = hri_library_search(names, lasting);
    if (library && hri_library_resolve(library, symbols, sizeof symbols / sizeof *symbols, &hri_cu))
        return HR_OK;
    *lasting |= library != NULL;
    return HRI_FAIL(HR_ERROR_NO_DEVICE,
                    "No GPU is usable: an NVIDIA driver for CUDA 12 or later is needed. %s",
                    hr_last_error());
}

static void note_fork(void) {
    forked = true;
}

static hr_status initialise(bool *lasting) {
    HRI_TRY(hri_once_run(&opening, open_driver));
    int result = hri_cu.cuInit(0);
    *lasting = result != 0 && !hri_may_pass(result);
    if (result == HRI_CUDA_ERROR_NOT_INITIALIZED)
        return refuse_fork();
    if (hri_cu_check(result, "cuInit") != HR_OK)
        return HRI_FAIL(HR_ERROR_NO_DEVICE,
                        "No GPU is usable: %s Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
                        hr_last_error());
    pthread_atfork(NULL, NULL, note_fork);
    HRI_TRY(HRI_CU(cuDriverGetVersion, &version));
    *lasting = version < OLDEST_DRIVER;
    if (*lasting)
        return HRI_FAIL(HR_ERROR_NO_DEVICE,
                        "No GPU is usable: the NVIDIA driver supports CUDA %d.%d. Update it to one "
                        "for CUDA 12 or later.",
                        version / 1000, version % 1000 / 10);
    HRI_TRY(HRI_CU(cuDeviceGetCount, &gpu_count));
    gpu_count = gpu_count < HRI_MAX_GPUS ? gpu_count : HRI_MAX_GPUS;
    started = true;
    return HR_OK;
}

hr_status hri_cuda_start(void) {
    if (forked)
        return refuse_fork();
    return started ? HR_OK : hri_once_run(&starting, initialise);
}

bool hri_cuda_is_missing(bool may_start) {
    if (forked)
        return false;
    if (hri_once_run(&opening, open_driver) != HR_OK)
        return hri_once_has_failed(&opening);
    if (may_start || started || hri_once_has_failed(&starting)) {
        if (hri_cuda_start() != HR_OK)
            return hri_once_has_failed(&starting);
        return gpu_count == 0 && HRI_FAIL(true, "No GPU is usable: the driver sees none.");
    }
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && (*visible == '\0' || *visible == '-') &&
           HRI_FAIL(true, "No GPU is usable: CUDA_VISIBLE_DEVICES hides them all.");
}

/* Starts handrail's use of CUDA if something else in the process has started CUDA. It fails only
 * where that is so, or may be so, and a later try could work. */
static hr_status join_if_running(void) {
    if (forked || hri_once_has_failed(&opening) || hri_once_has_failed(&starting) ||
        !hri_library_is_loaded("libcuda.so"))
        return HR_OK;
    hr_status status = hri_once_run(&opening, open_driver);
    if (status != HR_OK)
        return hri_once_has_failed(&opening) ? HR_OK : status;
    void *context;
    int result = hri_cu.cuCtxGetCurrent(&context);
    if (result != 0)
        return result == HRI_CUDA_ERROR_OUT_OF_MEMORY ? hri_cu_failure(result, "cuCtxGetCurrent")
                                                      : HR_OK;
    status = hri_cuda_start();
    return hri_once_has_failed(&starting) ? HR_OK : status;
}

bool hri_cuda_running(void) {
    if (!started)
        (void)join_if_running();
    return started && !forked;
}

hr_status hri_sticky_or(hr_status status) {
    size_t available, total;
    int result = hri_cuda_running() ? hri_cu.cuMemGetInfo(&available, &total) : 0;
    return hri_is_sticky(result) ? hri_cu_failure(result, "cuMemGetInfo") : status;
}

int hri_driver_version(void) {
    return version;
}

int hri_gpu_count(void) {
    return gpu_count;
}

int hri_gpu_current(void) {
    int device = 0;
    return hri_cu.cuCtxGetDevice(&device) == 0 ? device : 0;
}

hr_status hri_gpu_find_current(int *ordinal) {
    HRI_TRY(hri_cuda_start());
    int device, result = hri_cu.cuCtxGetDevice(&device);
    if (hri_may_pass(result))
        return hri_cu_failure(result, "cuCtxGetDevice");
    *ordinal = result == 0 ? device : 0;
    return HR_OK;
}

hr_status hri_gpu_architecture(int ordinal, int *arch) {
    int device, major, minor;
    HRI_TRY(HRI_CU(cuDeviceGet, &device, ordinal));
    HRI_TRY(HRI_CU(cuDeviceGetAttribute, &major, HRI_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                   device));
    HRI_TRY(HRI_CU(cuDeviceGetAttribute, &minor, HRI_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                   device));
    *arch = 10 * major + minor;
    return HR_OK;
}

/* This also makes a new primary context after a reset. */
static hr_status retain_context(hri_gpu *gpu) {
    void *context;
    unsigned long long id;
    HRI_TRY(HRI_CU(cuDevicePrimaryCtxRetain, &context, gpu->device));
    HRI_TRY(HRI_CU(cuCtxGetId, context, &id));
    gpu->context = context;
    gpu->context_id = id;
    return HR_OK;
}

static hr_status follow_reset(hri_gpu *gpu) {
    unsigned long long id;
    int result = hri_cu.cuCtxGetId(gpu->context, &id);
    bool gone = result == 0 ? id != gpu->context_id
                            : result == HRI_CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                                  result == HRI_CUDA_ERROR_INVALID_CONTEXT;
    return gone ? retain_context(gpu) : hri_cu_check(result, "cuCtxGetId");
}

static hr_status describe_gpu(int ordinal, hri_gpu *gpu) {
    gpu->ordinal = ordinal;
    HRI_TRY(HRI_CU(cuDeviceGet, &gpu->device, ordinal));
    HRI_TRY(hri_gpu_architecture(ordinal, &gpu->arch));
    HRI_TRY(HRI_CU(cuDeviceGetAttribute, &gpu->multiprocessors,
                   HRI_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device));
    HRI_TRY(retain_context(gpu));
    gpu_ready[ordinal] = true;
    return HR_OK;
}

hr_status hri_gpu_get(int ordinal, const hri_gpu **gpu) {
    HRI_TRY(hri_cuda_start());
    if (ordinal < 0 || ordinal >= gpu_count)
        return HRI_FAIL(HR_ERROR_NO_DEVICE,
                        "There is no GPU cuda:%d: this process sees %d. Name one of those, or "
                        "check CUDA_VISIBLE_DEVICES.",
                        ordinal, gpu_count);
    *gpu = &gpus[ordinal];
    if (gpu_ready[ordinal])
        return HR_OK;
    pthread_mutex_lock(&gpus_lock);
    hr_status status = gpu_ready[ordinal] ? HR_OK : describe_gpu(ordinal, &gpus[ordinal]);
    pthread_mutex_unlock(&gpus_lock);
    return status;
}

const hri_gpu *hri_gpu_if_used(int ordinal) {
    return gpu_ready[ordinal] && !forked ? &gpus[ordinal] : NULL;
}

hr_status hri_gpu_enter(int ordinal, hri_scope *scope) {
    *scope = (hri_scope){.capture_mode = HRI_CU_STREAM_CAPTURE_MODE_RELAXED};
    HRI_TRY(hri_gpu_get(ordinal, &scope->gpu));
    HRI_TRY(follow_reset(&gpus[ordinal]));
    void *current;
    HRI_TRY(HRI_CU(cuCtxGetCurrent, &current));
    HRI_TRY(HRI_CU(cuThreadExchangeStreamCaptureMode, &scope->capture_mode));
    hr_status status = HR_OK;
    if (current != scope->gpu->context) {
        status = HRI_CU(cuCtxPushCurrent, scope->gpu->context);
        scope->pushed = status == HR_OK;
    }
    if (status != HR_OK)
        hri_gpu_leave(scope);
    return status;
}

void hri_gpu_leave(hri_scope *scope) {
    void *popped;
    if (scope->pushed)
        hri_cu.cuCtxPopCurrent(&popped);
    hri_cu.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
}

hri_allocation hri_allocation_of(const void *address) {
    hri_allocation found = {.memory = HRI_PAGEABLE};
    unsigned type = 0, managed = 0;
    int attributes[] = {HRI_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, HRI_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        HRI_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        HRI_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        HRI_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &managed, &found.gpu, &found.begin, &found.bytes};
    found.status = started ? HR_OK : join_if_running();
    if (found.status == HR_OK && started && !forked)
        found.result = hri_cu.cuPointerGetAttributes(5, attributes, values, address);
    if (hri_may_pass(found.result))
        found.status = hri_cu_failure(found.result, "cuPointerGetAttributes");
    if (found.result == 0 && type != 0)
        found.memory = managed                          ? HRI_MANAGED
                       : type == HRI_CU_MEMORYTYPE_HOST ? HRI_PINNED
                                                        : HRI_DEVICE;
    return found;
}
