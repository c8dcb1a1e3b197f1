#include "call/intercept.h"

#include <stdio.h>

#include "call/extension.h"
#include "call/geometry.h"
#include "call/host.h"
#include "cuda/driver.h"
#include "fault/guard/guard.h"

#define PER_THREAD_STREAM ((void *)2)
#define CUDA_ERROR_UNKNOWN 999

/* NULL for one that handrail has not compiled, or a library's that has no checks. */
static hri_user_kernel *find_kernel(const hri_intercepted *launch) {
    if (!launch->program || !launch->known)
        return NULL;
    if (!*launch->known)
        *launch->known = hri_program_find(launch->program, launch->symbol);
    return *launch->known;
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

static hr_status check_in_frame(hri_frame *frame, const hri_intercepted *launch, int gpu,
                                hri_geometry *geometry, const hri_loaded_kernel *loaded) {
    const hri_signature *signature = launch->kernel ? launch->kernel->signature : NULL;
    for (size_t i = 0; signature && launch->values && i < signature->count; i++) {
        const hri_parameter *parameter = &signature->parameters[i];
        HRI_TRY(
            check_pointers(frame, gpu, parameter->name, parameter->type, launch->values[i], false));
    }
    HRI_TRY(as_device_error(loaded ? hri_geometry_fit_kernel(geometry, launch->kernel, loaded)
                                   : hri_geometry_fit(geometry, NULL)));
    if (loaded && frame->device->allow_shared)
        HRI_TRY(frame->device->allow_shared(loaded, geometry->shared));
    HRI_TRY(order(frame, launch->stream, true));
    return settle(frame, launch->stream, NULL);
}

static bool has_parameters(const hri_user_kernel *kernel) {
    const hri_bounds_layout *layout = kernel->check_count ? kernel->checks->layout : NULL;
    return layout ? layout->parameter_count > 0 : kernel->signature->count > 0;
}

/* Two kinds are launched here, and not by the runtime: a kernel whose checks were configured, which
 * it does not know, and one that needs a cooperative launch but was not given one. */
static hr_status prepare_on(const hri_scope *scope, hri_intercepted *launch, hri_frame *frame,
                            hri_geometry geometry, bool *is_launched) {
    hri_user_kernel *kernel = launch->kernel;
    const hri_device *device = launch->bounds.device;
    const hri_loaded_kernel *loaded = NULL;
    if (frame && launch->is_plain)
        kernel = hri_kernel_with(kernel, frame->call->bounds);
    if (kernel && !launch->values && has_parameters(kernel))
        return HRI_REFUSE("it has no array of arguments. Pass one; `extra` cannot take its place.");
    if (kernel)
        HRI_TRY(device->load(scope, kernel->program, kernel, &loaded));
    if (frame && !launch->is_graph_node)
        HRI_TRY(check_in_frame(frame, launch, launch->bounds.gpu, &geometry, loaded));
    if (kernel)
        HRI_TRY(hri_bounds_begin(&launch->bounds, kernel, loaded));
    launch->values = launch->bounds.values;
    *is_launched = kernel != launch->kernel || (geometry.is_cooperative && launch->is_plain);
    geometry.checked = frame && frame->call->checked;
    geometry.call = launch->bounds.call;
    return *is_launched ? device->launch(loaded, &geometry, launch->stream, launch->values) : HR_OK;
}

static hr_status prepare(hri_intercepted *launch, hri_frame *frame, hri_geometry geometry,
                         bool *is_launched) {
    void *stream = launch->stream;
    if (frame && !launch->is_graph_node) {
        if (frame->capturing && is_default(stream) && stream != frame->call->stream)
            return HRI_REFUSE("it is on the default stream, which the CUDA graph being captured "
                              "would miss. Launch it on %s.",
                              frame->call->rules ? "at::cuda::getCurrentCUDAStream()"
                                                 : "the function's cudaStream_t parameter");
        frame->used_other_stream |= !is_default(stream) && stream != frame->call->stream;
        HRI_TRY(as_device_error(hri_geometry_check_block(&geometry)));
    }
    hri_scope scope;
    HRI_TRY(launch->bounds.device->enter(&launch->bounds.gpu, &scope));
    const hr_status status = prepare_on(&scope, launch, frame, geometry, is_launched);
    launch->bounds.device->leave(&scope);
    return status;
}

static const char *name_of(const hri_intercepted *launch) {
    return launch->kernel ? launch->kernel->signature->name : launch->symbol;
}

static void fail(const hri_intercepted *launch, hri_frame *frame, hr_status status) {
    hri_set_error("The launch of %s did not run: %s", name_of(launch), hr_last_error());
    if (frame)
        hri_outcome_note(&frame->outcome, status);
    else
        fprintf(stderr, "handrail: %s\n", hr_last_error());
}

bool hri_intercept_launch(hri_intercepted *launch, int *error) {
    hri_frame *frame = hri_frame_current();
    const hri_geometry geometry = hri_geometry_of(launch->grid, launch->block, launch->shared);
    const bool is_launch = frame && !launch->is_graph_node;
    *error = 0;
    if (is_launch && (hri_outcome_failed(&frame->outcome) || hri_geometry_is_empty(&geometry)))
        return false;
    const hri_launch_rules *rules = is_launch ? frame->call->rules : NULL;
    if (rules && !rules->admits_launch(launch->symbol, launch->values))
        return false;
    launch->kernel = find_kernel(launch);
    const hri_device *device = launch->kernel ? launch->kernel->program->device
                               : frame        ? frame->device
                                              : &hri_cuda_device;
    hri_bounds_set(&launch->bounds, frame ? frame->call : NULL, device, HRI_UNCHOSEN,
                   launch->stream, launch->values);
    launch->bounds.is_graph_node = launch->is_graph_node;
    if (!is_launch && !(launch->kernel && launch->kernel->check_count))
        return true;
    bool is_launched = false;
    const hr_status status = prepare(launch, frame, geometry, &is_launched);
    if (status == HR_OK && is_launched)
        hri_intercept_end(launch, NULL, NULL);
    if (status == HR_OK)
        return !is_launched;
    hri_bounds_end(&launch->bounds, false);
    if (frame && is_launched)
        hri_outcome_note(&frame->outcome, status);
    else
        fail(launch, frame, status);
    *error = is_launch ? 0 : CUDA_ERROR_UNKNOWN;
    return false;
}

void hri_intercept_end(hri_intercepted *launch, const char *error_name, const char *error_text) {
    hri_frame *frame = launch->is_graph_node ? NULL : hri_frame_current();
    hri_bounds_end(&launch->bounds, !error_name && !launch->is_graph_node);
    if (frame && error_name)
        fail(launch, frame,
             hri_sticky_or(HRI_FAIL(HR_ERROR_DEVICE, "%s (%s).", error_name, error_text)));
    if (!frame || error_name)
        return;
    if (frame->device->streams)
        frame->device->streams->note_launch(name_of(launch));
    hri_outcome_note(&frame->outcome, order(frame, launch->stream, false));
    hri_outcome_note(&frame->outcome, settle(frame, launch->stream, name_of(launch)));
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
