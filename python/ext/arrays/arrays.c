#include "ext/arrays/arrays.h"

#include "cuda/driver.h"
#include "cuda/sticky.h"
#include "ext/attributes.h"

void hrpy_array_close(hrpy_array *array) {
    if (array->buffer.obj)
        PyBuffer_Release(&array->buffer);
    Py_CLEAR(array->owner);
}

static int may_be_tracing(const hrpy_framework *framework) {
    const hrpy_torch_abi *abi = &framework->abi;
    if (abi->tracing_state && abi->dispatch_modes && abi->function_modes)
        return *abi->tracing_state() || abi->dispatch_modes() || abi->function_modes();
    int suspect = 0;
    for (Py_ssize_t i = PyTuple_Size(framework->trace_probes); i > 0 && !suspect; i--) {
        PyObject *answer = PyObject_CallNoArgs(PyTuple_GetItem(framework->trace_probes, i - 1));
        suspect = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
    }
    return suspect;
}

/* A tracer sees only its framework's own operations, and would leave this call out of its graph. */
int hrpy_check_untraced(const hrpy_framework *framework, const char *name, unsigned flags) {
    if (!framework->trace_probes || (flags & HRPY_UNTRACED))
        return 0;
    const int suspect = may_be_tracing(framework);
    if (suspect < 0 || (suspect && (flags & HRPY_ONLY_PLAIN)))
        return suspect;
    if (suspect) {
        PyObject *passed = PyObject_CallMethod(framework->adapter, "refuse_traced", "s", name);
        if (!passed)
            return -1;
        Py_DECREF(passed);
    }
    return 0;
}

static bool read_directly(hrpy_array *array, hrpy_raw *raw) {
    switch (array->framework->protocol) {
    case HRPY_BUFFER:
        return hrpy_read_buffer(array, raw);
    case HRPY_DLPACK:
        return hrpy_read_dlpack(array, raw);
    case HRPY_TORCH:
        return hrpy_read_torch(array, raw);
    case HRPY_CUPY:
        return hrpy_read_cupy(array, raw);
    default:
        return false;
    }
}

/* What makes a buffer contradict itself or the request for it, or NULL. */
static const char *buffer_defect(const Py_buffer *buffer) {
    if (buffer->ndim < 0 || buffer->ndim > PyBUF_MAX_NDIM)
        return "an impossible number of axes";
    if (buffer->ndim > 0 && !buffer->shape)
        return "no shape";
    if (buffer->itemsize < 0)
        return "a negative item size";
    Py_ssize_t bytes = buffer->itemsize;
    for (int axis = 0; axis < buffer->ndim; axis++) {
        if (buffer->shape[axis] < 0)
            return "a negative length";
        if (buffer->suboffsets && buffer->suboffsets[axis] >= 0)
            return "suboffsets";
        if (__builtin_mul_overflow(bytes, buffer->shape[axis], &bytes))
            return "a shape too large for any memory";
    }
    if (bytes > buffer->len)
        return "fewer bytes than its shape needs";
    return bytes > 0 && !buffer->buf ? "no data" : NULL;
}

/* This comes before the adapter too, since memoryview and NumPy trust what they are given. */
static int check_buffer(const hrpy_array *array, const char *name) {
    const char *defect = array->buffer.obj ? buffer_defect(&array->buffer) : NULL;
    if (!defect)
        return 0;
    return HRPY_REFUSE("%s offers a buffer with %s. Correct the type that exports it, or pass "
                       "another array.",
                       name, defect);
}

/* The CUDA array interface gives an address, and leaves the driver to say where that is. */
static int locate(hrpy_raw *raw, const char *name) {
    if (hrpy_check(hri_cuda_start()) < 0)
        return -1;
    hri_allocation found = hri_allocation_of(raw->array.data);
    if (hrpy_check(found.status) < 0)
        return -1;
    if (hri_is_sticky(found.result))
        return hrpy_check(hri_cu_failure(found.result, "cuPointerGetAttributes"));
    if (found.memory == HRI_PAGEABLE && raw->array.data)
        return HRPY_REFUSE("%s offers the CUDA array interface, but its address %p is not CUDA "
                           "memory. It may have been freed.",
                           name, raw->array.data);
    raw->array.device = (hr_device){HR_CUDA, raw->array.data ? found.gpu : hri_gpu_current()};
    return 0;
}

/* For an array that `locate` has placed. Mapped allocations may adjoin, so it may span several. */
static int check_ends(const hri_tensor *tensor, const char *name) {
    if (hri_tensor_count(tensor) == 0)
        return 0;
    char *begin, *end;
    hri_tensor_extent(tensor, &begin, &end);
    hri_allocation found = hri_allocation_of(end - 1);
    if (found.memory != HRI_PAGEABLE && begin != tensor->data)
        found = hri_allocation_of(begin);
    if (found.memory != HRI_PAGEABLE || found.status != HR_OK)
        return hrpy_check(found.status);
    return HRPY_REFUSE("%s offers the CUDA array interface, but its shape %s and strides reach "
                       "outside CUDA memory. Correct them.",
                       name, hri_shape_text(tensor->rank, tensor->shape).text);
}

/* Framework.adapt either refuses the array or returns a Layout. */
static int read_by_adapter(hrpy_array *array, hrpy_raw *raw, const char *name, unsigned flags) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyObject *cause = hrpy_take_exception();
    hrpy_array_close(array);
    array->owner =
        PyObject_CallMethod(array->framework->adapter, "adapt", "OsiiN", array->object, name,
                            (flags & HRPY_MAY_COPY) != 0, (flags & HRPY_RECORDS) != 0, cause);
    PyObject *layout = array->owner, *shape = hrpy_get(layout, "shape"),
             *strides = hrpy_get(layout, "strides");
    const bool is_placed = hrpy_get(layout, "gpu") != NULL;
    const int gpu = (int)hrpy_get_integer(layout, "gpu");
    raw->array = (hr_array){.data = hrpy_get_address(layout, "address"),
                            .device = {gpu == HRI_HOST ? HR_CPU : HR_CUDA, gpu},
                            .shape = raw->shape,
                            .strides = raw->strides};
    array->readonly = hrpy_get_integer(layout, "readonly");
    array->stream = hrpy_get_address(layout, "stream");
    array->record_bytes = hrpy_get_integer(layout, "record_bytes");
    const char *type_name = hrpy_get_text(layout, "dtype");
    if (!type_name)
        return -1;
    hri_type type;
    if (!hri_type_from_name(type_name, &type))
        return HRPY_REFUSE("%s has the unsupported dtype %s.", name, type_name);
    raw->array.dtype = hri_type_dtype(type);
    raw->array.ndim = hrpy_read_tuple(shape, raw->shape);
    if (raw->array.ndim < 0 || hrpy_read_tuple(strides, raw->strides) < 0 ||
        (!is_placed && locate(raw, name) < 0) ||
        hrpy_check(hri_tensor_from_array(&raw->array, name, &array->tensor)) < 0)
        return -1;
    return is_placed ? 0 : check_ends(&array->tensor, name);
}

/* For an array of a framework with tracers, which could not be read directly. */
static int may_be_followed(const hrpy_array *array) {
    if (PyErr_Occurred()) { /* PyTorch's adapter finds the cause by itself. */
        if (!PyErr_ExceptionMatches(PyExc_Exception))
            return -1;
        PyErr_Clear();
    }
    PyObject *answer = PyObject_CallMethodObjArgs(array->framework->adapter,
                                                  hrpy_name.s_may_be_followed, array->object, NULL);
    Py_XDECREF(answer);
    return answer ? answer == Py_True : -1;
}

static int read_tensor(hrpy_array *array, const char *name, unsigned flags) {
    hrpy_raw raw;
    bool is_common = read_directly(array, &raw);
    if (check_buffer(array, name) < 0)
        return -1;
    bool is_in_doubt = !is_common && (flags & HRPY_ONLY_PLAIN) && array->framework->trace_probes;
    int followed = is_in_doubt ? may_be_followed(array) : 0;
    if (followed != 0)
        return followed;
    return is_common ? hrpy_check(hri_tensor_from_array(&raw.array, name, &array->tensor))
                     : read_by_adapter(array, &raw, name, flags);
}

static int check_writable(const hrpy_array *array, const char *name) {
    if (array->framework->immutable)
        return HRPY_REFUSE("%s is immutable, as all JAX arrays are, so it cannot be written. Use a "
                           "call that returns a new array.",
                           name);
    if (array->readonly)
        return HRPY_REFUSE(
            "%s is read-only, so it cannot be written. Pass a writable array, such as a copy.",
            name);
    return 0;
}

static int freeze_unless_unpublished(hrpy_array *array) {
    PyObject *id = PyLong_FromVoidPtr(array->object);
    const int found = id ? PySet_Contains(array->framework->unpublished, id) : -1;
    Py_XDECREF(id);
    array->readonly = found != 1;
    return found < 0 ? -1 : 0;
}

int hrpy_array_open(hrpy_array *array, PyObject *object, const char *name, unsigned flags) {
    /* Tracers and Dask arrays are of types that are never accepted. */
    array->framework = hrpy_framework_of(object, flags & HRPY_ONLY_PLAIN ? NULL : name);
    if (!array->framework)
        return flags & HRPY_ONLY_PLAIN ? 1 : -1;
    array->object = object;
    array->readonly = false;
    array->record_bytes = 0;
    array->stream = NULL;
    array->owner = array->buffer.obj = NULL;
    int result = hrpy_check_untraced(array->framework, name, flags);
    if (result == 0)
        result = read_tensor(array, name, flags);
    if (result == 0 && (flags & HRPY_WRITE))
        result = check_writable(array, name);
    if (result == 0 && array->framework->immutable)
        result = freeze_unless_unpublished(array);
    if (result != 0)
        hrpy_array_close(array);
    return result;
}
