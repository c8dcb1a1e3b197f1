#include "ext/call/context.h"

#include "ext/fault/bounds.h"

#include "core/device.h"

void hrpy_context_end(hrpy_context *context) {
    for (hrpy_array *array = context->arrays; array; array = array->next) {
        hrpy_array_close(array);
        if (array->is_new)
            Py_DECREF(array->object);
    }
}

static bool is_on_gpu(const hrpy_array *array) {
    return array->tensor.gpu != HRI_HOST;
}

int hrpy_context_open(hrpy_context *context, hrpy_array *array, PyObject *object, const char *name,
                      unsigned flags) {
    int opened = hrpy_array_open(array, object, name, flags | context->flags);
    if (opened != 0)
        return opened;
    if (array->framework->trace_probes)
        context->flags = HRPY_UNTRACED;
    array->next = NULL;
    array->is_new = array->is_ordered = false;
    array->written = flags & HRPY_WRITE;
    *context->last = array;
    context->last = &array->next;
    if (context->gpu == HRI_UNCHOSEN && is_on_gpu(array))
        context->gpu = array->tensor.gpu;
    return 0;
}

static const hrpy_array *model(const hrpy_context *context) {
    for (const hrpy_array *array = context->arrays; array; array = array->next)
        if (is_on_gpu(array))
            return array;
    return context->arrays;
}

int hrpy_context_allocate(hrpy_context *context, hrpy_array *array, const hri_tensor *like) {
    const hrpy_array *first = model(context);
    PyObject *shape = hrpy_tuple_of(like->rank, like->shape),
             *dtype = PyUnicode_FromString(hri_type_name(like->type)),
             *gpu = PyLong_FromLong(first->tensor.gpu), *made = NULL;
    if (shape && dtype && gpu)
        made = PyObject_CallMethodObjArgs(first->framework->adapter, hrpy_name.s_allocate,
                                          first->object, shape, dtype, gpu, NULL);
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    Py_XDECREF(gpu);
    if (!made || hrpy_context_open(context, array, made, "the result", HRPY_UNTRACED) < 0) {
        Py_XDECREF(made);
        return -1;
    }
    array->is_new = true;
    return 0;
}

PyObject *hrpy_context_result(const hrpy_context *context, hrpy_array *array) {
    const hrpy_array *first = model(context);
    if (!array->is_new || !first->framework->immutable)
        return Py_NewRef(array->object);
    hrpy_array_close(array); /* JAX cannot donate it while its capsule lives. */
    return PyObject_CallMethod(first->framework->adapter, "publish", "OOi", array->object,
                               first->object, first->tensor.gpu);
}

/* That of the first array whose framework has a current stream, or else of the first array. */
static void *stream_of_arrays(const hrpy_context *context) {
    for (const hrpy_array *array = context->arrays; array; array = array->next)
        if (array->tensor.gpu == context->gpu && array->framework->stream_ordered)
            return array->stream;
    return model(context)->stream;
}

static int ask_frameworks(hrpy_stream *stream) {
    PyObject *function = hrpy_import("handrail._call.streams", "current_stream");
    PyObject *found = function ? PyObject_CallNoArgs(function) : NULL;
    int parsed = found && PyArg_ParseTuple(found, "Ki", &stream->handle, &stream->gpu);
    Py_XDECREF(found);
    Py_XDECREF(function);
    return parsed ? 0 : -1;
}

static int choose_stream(hrpy_context *context, bool needs_stream) {
    hrpy_stream *stream = &context->stream;
    if (!stream->is_set) {
        const bool has_gpu = context->gpu != HRI_UNCHOSEN;
        *stream = (hrpy_stream){true, context->gpu, has_gpu ? stream_of_arrays(context) : NULL};
        if (!has_gpu && needs_stream && hri_cuda_device.streams->in_use() &&
            ask_frameworks(stream) < 0)
            return -1;
    }
    if (context->gpu == HRI_UNCHOSEN)
        context->gpu = stream->gpu;
    if (stream->gpu != HRI_UNCHOSEN && stream->gpu != context->gpu)
        return HRPY_REFUSE("The stream belongs to cuda:%d, but the arrays are on cuda:%d. Pass a "
                           "stream of their GPU.",
                           stream->gpu, context->gpu);
    return 0;
}

/* Work on another GPU than the call's is on that GPU's default stream. */
static void *stream_for(const hrpy_context *context, const hrpy_array *array) {
    return array->tensor.gpu == context->gpu ? context->stream.handle : NULL;
}

/* A stream that is being captured cannot be ordered with one that is not. */
static hr_status can_order(const hrpy_array *array, void *stream, bool *possible) {
    const int gpu = array->tensor.gpu;
    bool capturing = false;
    *possible = is_on_gpu(array);
    if (*possible && stream != array->stream)
        HRI_TRY(hri_streams_at(gpu)->is_capturing(gpu, stream, &capturing));
    return capturing ? hri_streams_at(gpu)->is_capturing(gpu, array->stream, possible) : HR_OK;
}

/* On the array's GPU. */
static int follow(const hrpy_array *array, void *waiter, void *earlier) {
    const int gpu = array->tensor.gpu;
    return hrpy_check(hri_streams_at(gpu)->follow(gpu, waiter, earlier));
}

int hrpy_context_order(hrpy_context *context, bool needs_stream) {
    if (choose_stream(context, needs_stream) < 0 ||
        hrpy_check_reports(context->gpu, context->stream.handle, false) < 0)
        return -1;
    for (hrpy_array *array = context->arrays; array; array = array->next) {
        void *stream = stream_for(context, array);
        if (hrpy_check(can_order(array, stream, &array->is_ordered)) < 0 ||
            (array->is_ordered && follow(array, stream, array->stream) < 0))
            return -1;
    }
    return 0;
}

/* Tells their frameworks of the arrays that the call may have written. */
static int mark_written(const hrpy_context *context) {
    for (hrpy_array *array = context->arrays; array; array = array->next) {
        PyObject *marker = array->written ? array->framework->mark_written : Py_None;
        array->written = false;
        if (marker == Py_None || hrpy_bump_torch_version(array->framework, array->object))
            continue;
        PyObject *result = PyObject_CallFunctionObjArgs(marker, array->object, NULL);
        if (!result)
            return -1;
        Py_DECREF(result);
    }
    return 0;
}

/* JAX may reuse a buffer as soon as it is donated, in the order of the stream it computes on. */
static int hold_back_jax(const hrpy_array *array, void *stream) {
    int gpu = array->tensor.gpu;
    PyObject *handle =
        PyObject_CallMethod(array->framework->adapter, "compute_stream", "Oi", array->object, gpu);
    void *own = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return PyErr_Occurred() ? -1 : follow(array, own, stream);
}

/* Adds the array to the chain `*kept`, unless its framework frees in the order of its stream. */
static int hand_back(const hrpy_array *array, void *stream, PyObject **kept) {
    const bool is_jax = array->framework->immutable;
    if (follow(array, array->stream, stream) < 0 || (is_jax && hold_back_jax(array, stream) < 0))
        return -1;
    if (array->framework->stream_ordered)
        return 0;
    /* JAX refuses to donate an array while its capsule lives. */
    PyObject *owner = array->owner && !is_jax ? array->owner : Py_None;
    *kept = Py_BuildValue("(OON)", array->object, owner, *kept ? *kept : Py_NewRef(Py_None));
    return *kept ? 0 : -1;
}

/* For all the arrays on the GPU of `first`. With `failed`, it only waits. */
static int order_after(const hrpy_context *context, hrpy_array *first, bool failed) {
    const int gpu = first->tensor.gpu;
    void *stream = stream_for(context, first);
    PyObject *kept = NULL;
    for (hrpy_array *array = first; array; array = array->next) {
        if (array->is_ordered && array->tensor.gpu == gpu) {
            array->is_ordered = false;
            failed = failed || hand_back(array, stream, &kept) < 0;
        }
    }
    failed = failed || (kept && hrpy_retain(gpu, stream, kept) < 0);
    if (failed) { /* Its arrays may be freed as soon as the exception is raised. */
        PyThreadState *thread = PyEval_SaveThread();
        (void)hri_device_at(gpu)->wait(gpu, stream);
        PyEval_RestoreThread(thread);
    }
    Py_XDECREF(kept);
    return -failed;
}

int hrpy_context_finish(hrpy_context *context, hr_status status, bool may_have_run) {
    PyObject *type = NULL, *value, *traceback;
    if (hrpy_check(status) < 0 && !may_have_run)
        return -1;
    PyErr_Fetch(&type, &value, &traceback);
    int result = mark_written(context);
    for (hrpy_array *array = context->arrays; array; array = array->next)
        if (array->is_ordered)
            result = order_after(context, array, result < 0);
    if (type)
        PyErr_Restore(type, value, traceback);
    return hrpy_check_reports(context->gpu, context->stream.handle, true) < 0 || type ? -1 : result;
}
