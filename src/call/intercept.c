#include "call/intercept.h"

#include "call/extension.h"
#include "call/geometry.h"
#include "call/host.h"
#include "cuda/driver.h"
#include "fault/guard/guard.h"

#define PER_THREAD_STREAM ((void *)2)

/* NULL for a kernel of a library such as Thrust, whose signature is not known. */
static hri_user_kernel *find_kernel(const hri_frame *frame, const char *symbol) {
    return frame->program ? hri_program_find(frame->program, symbol) : NULL;
}

static hr_status check_pointer(hri_frame *frame, int gpu, const char *name, const hri_ctype *target,
                               const char *address, bool is_field) {
    const hri_call_array *array = hri_call_array_at(frame->call, address);
    if (array && frame->call->rules &&
        frame->call->rules->check_pointer(frame->call, target, address) != HR_OK)
        return HRI_REFUSE("for its parameter %s, %s", name, hr_last_error());
    /* A struct's unused fields may hold anything, so only those that are arguments count. */
    if (!address || (array ? array->gpu == gpu || array->begin == array->end : is_field))
        return HR_OK;
    hri_memory_type memory;
    hr_status status = frame->device->locate(gpu, array ? array->name : "it", address, &memory);
    if (memory != HRI_PAGEABLE && array && array->gpu == HRI_HOST)
        frame->host_memory_gpu = gpu;
    if (status != HR_ERROR_ARGUMENT)
        return status;
    if (array)
        return HRI_REFUSE("its parameter %s is given %s. %s", name, array->name, hr_last_error());
    if (memory == HRI_DEVICE) /* The host code's own, perhaps with peer access. */
        return HR_OK;
    return HRI_REFUSE("its parameter %s is given %p, which is host memory or no memory at all. "
                      "Pass a pointer into GPU memory.",
                      name, (const void *)address);
}

static hr_status check_pointers(hri_frame *frame, int gpu, const char *name, const hri_ctype *type,
                                const char *value, bool is_field) {
    if (type->kind == HRI_KIND_POINTER || type->kind == HRI_KIND_REFERENCE) {
        const char *address;
        memcpy(&address, value, sizeof address);
        /* An opaque target may be a device function, whose address is not memory. */
        return check_pointer(frame, gpu, name, type->target, address,
                             is_field || type->target->kind == HRI_KIND_OPAQUE);
    }
    for (size_t i = 0; i < type->length && !type->has_dtype; i++) {
        bool is_array = type->kind == HRI_KIND_ARRAY;
        const hri_ctype *part = is_array ? type->target : type->fields[i].type;
        size_t offset = is_array ? i * part->size : type->fields[i].offset;
        HRI_TRY(check_pointers(frame, gpu, name, part, value + offset, true));
    }
    return HR_OK;
}

/* The launch's shape is not the caller's argument, so a wrong one is a failure of the device. */
static hr_status as_device_error(hr_status status) {
    return status == HR_ERROR_ARGUMENT ? HR_ERROR_DEVICE : status;
}

static hr_status check_on(const hri_scope *scope, int gpu, hri_frame *frame,
                          hri_user_kernel *kernel, hri_geometry geometry, void **values) {
    const hri_device *device = frame->device;
    const hri_loaded_kernel *loaded = NULL;
    for (size_t i = 0; kernel && i < kernel->signature->count; i++) {
        const hri_parameter *parameter = &kernel->signature->parameters[i];
        HRI_TRY(check_pointers(frame, gpu, parameter->name, parameter->type, values[i], false));
    }
    if (kernel)
        HRI_TRY(device->load(scope, frame->program, kernel, &loaded));
    HRI_TRY(as_device_error(hri_geometry_fit(&geometry, loaded)));
    return loaded && device->allow_shared ? device->allow_shared(loaded, geometry.shared) : HR_OK;
}

static bool is_default(const void *stream) {
    return !stream || stream == HRI_LEGACY_STREAM || stream == PER_THREAD_STREAM;
}

/* An extension's tensor operations are on PyTorch's stream, wherever it launches. */
static hr_status order(const hri_frame *frame, void *stream, bool before) {
    const hri_launch_rules *rules = frame->call->rules;
    if (!rules || !frame->device->streams)
        return HR_OK;
    const int gpu = frame->device->streams->current();
    if (is_default(stream))
        return hri_extension_order(gpu, rules->current_stream(gpu), before);
    return !hri_may_use_default_stream(frame->call, frame->program) ||
                   stream != rules->current_stream(gpu)
               ? HR_OK
               : hri_extension_order(gpu, stream, !before);
}

/* In checked mode, a fault must belong to the launch that made it. */
static hr_status settle(const hri_frame *frame, void *stream, const char *culprit) {
    const hri_streams *streams = frame->device->streams;
    return streams && frame->call->checked ? streams->settle(stream, culprit) : HR_OK;
}

static hr_status check(hri_frame *frame, hri_user_kernel *kernel, hri_geometry geometry,
                       void **values, void *stream) {
    if (frame->capturing && is_default(stream) && stream != frame->call->stream)
        return HRI_REFUSE("it is on the default stream, which the CUDA graph being captured would "
                          "miss. Launch it on %s.",
                          frame->call->rules ? "at::cuda::getCurrentCUDAStream()"
                                             : "the function's cudaStream_t parameter");
    frame->used_other_stream |= !is_default(stream) && stream != frame->call->stream;
    HRI_TRY(as_device_error(hri_geometry_check_block(&geometry)));
    hri_scope scope;
    int gpu = HRI_UNCHOSEN;
    HRI_TRY(frame->device->enter(&gpu, &scope));
    hr_status status = check_on(&scope, gpu, frame, kernel, geometry, values);
    if (status == HR_OK)
        status = order(frame, stream, true);
    if (status == HR_OK)
        status = settle(frame, stream, NULL);
    frame->device->leave(&scope);
    return status;
}

static const char *name_of(const hri_frame *frame, const char *symbol) {
    const hri_user_kernel *kernel = find_kernel(frame, symbol);
    return kernel ? kernel->signature->name : symbol;
}

static void fail(hri_frame *frame, const char *symbol, hr_status status) {
    hri_set_error("The launch of %s did not run: %s", name_of(frame, symbol), hr_last_error());
    hri_outcome_note(&frame->outcome, status);
}

bool hri_intercept_launch(const char *symbol, const unsigned grid[3], const unsigned block[3],
                          void **values, size_t shared, void *stream) {
    hri_frame *frame = hri_frame_current();
    if (!frame)
        return true;
    const hri_geometry geometry = hri_geometry_of(grid, block, shared);
    if (hri_outcome_failed(&frame->outcome) || hri_geometry_is_empty(&geometry))
        return false;
    hr_status status = check(frame, find_kernel(frame, symbol), geometry, values, stream);
    if (status != HR_OK)
        fail(frame, symbol, status);
    return status == HR_OK;
}

void hri_intercept_success(const char *symbol, void *stream) {
    hri_frame *frame = hri_frame_current();
    if (!frame)
        return;
    const char *name = name_of(frame, symbol);
    if (frame->device->streams)
        frame->device->streams->note_launch(name);
    hri_outcome_note(&frame->outcome, order(frame, stream, false));
    hri_outcome_note(&frame->outcome, settle(frame, stream, name));
}

void hri_intercept_failure(const char *symbol, const char *error_name, const char *error_text) {
    hri_frame *frame = hri_frame_current();
    if (!frame)
        return;
    fail(frame, symbol,
         hri_sticky_or(HRI_FAIL(HR_ERROR_DEVICE, "%s (%s).", error_name, error_text)));
}

void hri_intercept_capture(void *stream, int (*end)(void *stream, void **graph)) {
    hri_holds *holds = hri_guard_holds();
    hri_hold hold = {.kind = HRI_HOLD_CAPTURE,
                     .object = (intptr_t)stream,
                     .undo = (hri_any_function *)(void (*)(void))end,
                     .arguments = {(intptr_t)stream}};
    if (holds && end)
        hri_holds_add(holds, &hold);
    else if (holds)
        hri_holds_remove(holds, hold.kind, hold.object);
}
