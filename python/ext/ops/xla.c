/* The handlers of the XLA custom call that handrail._frameworks.jax emits. They run on XLA's
 * threads, without the GIL. The call's one attribute lists the numbers below. */
#include "ext/ext.h"

#include <stdlib.h>

#include "core/types.h"
#include "cuda/driver.h"
#include "ext/call/plan.h"
#include "ext/ops/xla.h"
#include "ops/operation.h"

/* The newest minor version of the interface, up to which these declarations are known to hold. */
#define KNOWN_MINOR 3

/* Positions in the attribute: an operation's number, two options, and then its parameters. */
enum { OPERATION, TF32, MEMORY_LIMIT, PARAMETERS };

/* Alone in the attribute, this asks only that the call's stream be noted. */
#define MARK (-1)

/* First in the attribute, this asks for the call that was kept under the next two numbers. */
#define PLAN (-2)

/* The stream on which MARK last ran, for each GPU. */
static void *_Atomic marked_streams[HRI_MAX_GPUS];

static hr_array array_of(const hrpy_xla_buffer *buffer, hr_device device) {
    hr_array array = {buffer->data, device, (int32_t)buffer->rank, {0}, buffer->dims, NULL, 0};
#define X(name, code, type)      \
    if (buffer->dtype == (code)) \
        array.dtype = hri_type_dtype(type);
    HRPY_XLA_TYPES(X)
#undef X
    return array;
}

static hr_status run_plan(const hrpy_xla_frame *frame, const int64_t key[2], hr_device device,
                          void *stream) {
    const int64_t inputs = frame->arguments.count, count = inputs + frame->results.count;
    hr_array *arrays = malloc((size_t)count * sizeof *arrays);
    if (!arrays)
        return HRI_NO_MEMORY((size_t)count * sizeof *arrays, "a call's arguments");
    for (int64_t i = 0; i < count; i++)
        arrays[i] = array_of(
            i < inputs ? frame->arguments.items[i] : frame->results.items[i - inputs], device);
    const hr_status status = hrpy_plan_run(key, arrays, count, stream);
    free(arrays);
    return status;
}

static hr_status run(const hrpy_xla_frame *frame, hr_device device, hr_options *options) {
    const hrpy_xla_array *numbers =
        frame->attributes.count == 1 ? frame->attributes.items[0] : NULL;
    if (numbers && numbers->count == 1 && numbers->values[OPERATION] == MARK) {
        if (device.type == HR_CUDA)
            marked_streams[device.id] = options->stream;
        return HR_OK;
    }
    if (numbers && numbers->count == 3 && numbers->values[OPERATION] == PLAN)
        return run_plan(frame, &numbers->values[1], device, options->stream);
    const hri_operation *operation =
        numbers && numbers->count ? hri_operation_at(numbers->values[OPERATION]) : NULL;
    int64_t inputs = frame->arguments.count;
    if (!operation || inputs != operation->inputs || frame->results.count != operation->outputs ||
        numbers->count != PARAMETERS + (size_t)operation->parameters)
        return HRI_REFUSE("This custom call was not made by this version of handrail.");
    hr_array arrays[HRI_MAX_OPERANDS];
    const hr_array *pointers[HRI_MAX_OPERANDS];
    for (int64_t i = 0; i < inputs + operation->outputs; i++) {
        arrays[i] = array_of(
            i < inputs ? frame->arguments.items[i] : frame->results.items[i - inputs], device);
        pointers[i] = &arrays[i];
    }
    options->allow_tf32 = (int32_t)numbers->values[TF32];
    options->memory_limit = (size_t)numbers->values[MEMORY_LIMIT];
    return hri_operation_call(operation, pointers, (const hri_number *)&numbers->values[PARAMETERS],
                              options);
}

static void *handle(hrpy_xla_frame *frame, bool on_gpu) {
    const hrpy_xla_extension *extension = frame->head.extension;
    if (extension && extension->type == HRPY_XLA_METADATA) {
        int minor =
            frame->api->version.minor < KNOWN_MINOR ? frame->api->version.minor : KNOWN_MINOR;
        extension->metadata->version =
            (hrpy_xla_version){{sizeof(hrpy_xla_version), NULL}, 0, minor};
        extension->metadata->traits = 0;
        return NULL;
    }
    hr_options options = {.size = sizeof options,
                          .placement = on_gpu ? HR_PLACE_AUTO : HR_PLACE_CPU};
    hr_device device = {HR_CPU, 0};
    hr_status status = HR_OK;
    if (on_gpu) {
        hrpy_xla_stream_request request = {{sizeof request, NULL}, frame->context, NULL};
        void *error = frame->api->get_stream(&request);
        if (error)
            return error;
        options.stream = request.stream;
        device.type = HR_CUDA;
        status = hri_gpu_find_current(&device.id); /* XLA has made the buffers' context current. */
    }
    if (status == HR_OK)
        status = run(frame, device, &options);
    if (status == HR_OK)
        return NULL;
    bool exhausted = status == HR_ERROR_HOST_MEMORY || status == HR_ERROR_DEVICE_MEMORY;
    int code = status == HR_ERROR_ARGUMENT ? HRPY_XLA_INVALID_ARGUMENT
               : exhausted                 ? HRPY_XLA_RESOURCE_EXHAUSTED
                                           : HRPY_XLA_INTERNAL;
    hrpy_xla_error_request request = {{sizeof request, NULL}, hr_last_error(), code};
    return frame->api->create_error(&request);
}

static void *handle_on_cpu(hrpy_xla_frame *frame) {
    return handle(frame, false);
}

static void *handle_on_gpu(hrpy_xla_frame *frame) {
    return handle(frame, true);
}

static PyObject *xla_handlers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("(NN)", PyCapsule_New((void *)handle_on_cpu, NULL, NULL),
                         PyCapsule_New((void *)handle_on_gpu, NULL, NULL));
}

static PyObject *xla_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int gpu;
    if (!PyArg_ParseTuple(arguments, "i", &gpu))
        return NULL;
    void *stream = gpu >= 0 && gpu < HRI_MAX_GPUS ? marked_streams[gpu] : NULL;
    if (!stream)
        return PyErr_Format(hrpy_errors[HR_ERROR_DEVICE], "JAX showed no stream on cuda:%d.", gpu);
    return PyLong_FromVoidPtr(stream);
}

PyMethodDef hrpy_xla_methods[] = {{"xla_handlers", xla_handlers, METH_NOARGS, NULL},
                                  {"xla_stream", xla_stream, METH_VARARGS, NULL},
                                  {0}};
