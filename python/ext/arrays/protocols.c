/* Reads the common case of each array protocol, without running Python code of handrail's own. */
#include "ext/arrays/arrays.h"

#include <string.h>

#include "cuda/stream.h"

/* A struct-module or NumPy type code, in this machine's byte order. */
static bool read_format(const char *format, hr_dtype *dtype) {
    static const struct {
        char letter;
        uint8_t code, bits;
    } codes[] = {
        {'f', HR_FLOAT, 32}, {'d', HR_FLOAT, 64}, {'i', HR_INT, 32},     {'l', HR_INT, 64},
        {'B', HR_UINT, 8},   {'e', HR_FLOAT, 16}, {'q', HR_INT, 64},     {'b', HR_INT, 8},
        {'h', HR_INT, 16},   {'H', HR_UINT, 16},  {'I', HR_UINT, 32},    {'L', HR_UINT, 64},
        {'Q', HR_UINT, 64},  {'?', HR_BOOL, 8},   {'F', HR_COMPLEX, 64}, {'D', HR_COMPLEX, 128}};
    format += *format == '@' || *format == '=' || *format == '<';
    if (strcmp(format, "Zf") == 0 || strcmp(format, "Zd") == 0)
        format = format[1] == 'f' ? "F" : "D";
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
        if (codes[i].letter == format[0] && format[1] == '\0') {
            *dtype = (hr_dtype){codes[i].code, codes[i].bits, 1};
            return true;
        }
    }
    return false;
}

/* Turns raw's strides from bytes into elements, if they and the address are aligned. */
static bool strides_to_elements(hrpy_raw *raw) {
    int64_t size = raw->array.dtype.bits / 8;
    for (int axis = 0; axis < raw->array.ndim; axis++) {
        if (raw->shape[axis] > 1 && (raw->strides[axis] & (size - 1)))
            return false;
        raw->strides[axis] >>= __builtin_ctzll((uint64_t)size);
    }
    return ((uintptr_t)raw->array.data &
            (uintptr_t)((raw->array.dtype.code == HR_COMPLEX ? size / 2 : size) - 1)) == 0;
}

bool hrpy_read_buffer(hrpy_array *array, hrpy_raw *raw) {
    Py_buffer *buffer = &array->buffer;
    if (PyObject_GetBuffer(array->object, buffer, PyBUF_RECORDS_RO) < 0) {
        buffer->obj = NULL;
        return false;
    }
    raw->array = (hr_array){buffer->buf,
                            {HR_CPU, 0},
                            buffer->ndim,
                            {0},
                            raw->shape,
                            buffer->strides ? raw->strides : NULL,
                            0};
    array->readonly = buffer->readonly;
    if (buffer->ndim > HR_MAX_RANK || (buffer->ndim > 0 && !buffer->shape) ||
        !read_format(buffer->format ? buffer->format : "B", &raw->array.dtype) ||
        raw->array.dtype.bits / 8 != buffer->itemsize)
        return false;
    for (int axis = 0; axis < buffer->ndim; axis++) {
        raw->shape[axis] = buffer->shape[axis];
        raw->strides[axis] = buffer->strides ? buffer->strides[axis] : 0;
    }
    return strides_to_elements(raw);
}

/* Takes the reference. */
static bool is_false(PyObject *value) {
    Py_XDECREF(value);
    return value == Py_False;
}

/* Takes the reference. */
static bool read_integer(PyObject *value, int64_t *integer) {
    *integer = value ? PyLong_AsLongLong(value) : -1;
    Py_XDECREF(value);
    return *integer != -1 || !PyErr_Occurred();
}

/* What PyTorch's exchange interface leaves out. */
typedef struct tensor_facts {
    int64_t storage_bytes, storage_offset;
    bool is_lazy, requires_grad;
} tensor_facts;

static const void *cdata_of(const hrpy_torch_abi *abi, PyObject *object) {
    return *(void **)((char *)object + abi->cdata_offset);
}

/* This takes a fraction of the time that the tensor's methods do. */
static bool read_facts(const hrpy_torch_abi *abi, PyObject *object, tensor_facts *facts) {
    const void *const tensor = cdata_of(abi, object);
    facts->is_lazy = abi->is_neg(&tensor) || abi->is_conj(&tensor);
    facts->requires_grad = abi->requires_grad(tensor);
    return abi->storage_bytes(&tensor, &facts->storage_bytes) == 0 &&
           abi->storage_offset(&tensor, &facts->storage_offset) == 0;
}

/* A tensor keeps its shape when its storage is shrunk or freed, and a wrapper's has no address. */
static bool fits_storage(const tensor_facts *facts, const hr_array *borrowed) {
    const int64_t held = facts->storage_bytes, offset = facts->storage_offset,
                  size = borrowed->dtype.bits / 8;
    if (size == 0 || (borrowed->ndim > 0 && !borrowed->strides))
        return false;
    for (int axis = 0; axis < borrowed->ndim; axis++)
        if (borrowed->shape[axis] == 0)
            return true;
    int64_t last = offset, step, end;
    for (int axis = 0; axis < borrowed->ndim; axis++)
        if (__builtin_mul_overflow(borrowed->shape[axis] - 1, borrowed->strides[axis], &step) ||
            step < 0 || __builtin_add_overflow(last, step, &last))
            return false;
    return !__builtin_mul_overflow(last, size, &end) && end <= held - size &&
           (uintptr_t)borrowed->data + borrowed->byte_offset > (uintptr_t)(offset * size);
}

static bool borrow(const hrpy_framework *framework, PyObject *tensor, hr_array *borrowed,
                   tensor_facts *facts) {
    return framework->exchange->borrow(tensor, borrowed) == 0 &&
           read_facts(&framework->abi, tensor, facts) && fits_storage(facts, borrowed);
}

bool hrpy_borrow_torch(const hrpy_framework *framework, PyObject *tensor, hr_array *borrowed) {
    return borrow(framework, tensor, borrowed, &(tensor_facts){0});
}

bool hrpy_bump_torch_version(const hrpy_framework *framework, PyObject *object) {
    const hrpy_torch_abi *abi = &framework->abi;
    if (framework->protocol != HRPY_TORCH || !abi->version_counter || !abi->bump_version)
        return false;
    const void *const tensor = cdata_of(abi, object);
    if (*abi->version_counter(&tensor))
        abi->bump_version(&tensor);
    return true;
}

/* PyTorch's exchange interface hands over any tensor, even one whose values are not those in memory
 * or that autograd is tracking. */
bool hrpy_read_torch(hrpy_array *array, hrpy_raw *raw) {
    const hrpy_framework *framework = array->framework;
    hr_array *borrowed = &raw->array;
    PyObject *dual_level =
        PyDict_GetItemWithError(framework->forward_ad, hrpy_name.s__current_level);
    tensor_facts facts;
    hri_type type;
    if (!dual_level || PyLong_AsLong(dual_level) >= 0 || PyErr_Occurred() ||
        !borrow(framework, array->object, borrowed, &facts) || facts.is_lazy ||
        (facts.requires_grad && !is_false(PyObject_CallNoArgs(framework->is_grad_enabled))) ||
        !hri_type_from_dtype(borrowed->dtype, &type))
        return false;
    return borrowed->device.type != HR_CUDA ||
           framework->exchange->current_stream(HR_CUDA, borrowed->device.id, &array->stream) == 0;
}

/* Takes the reference. */
static int read_integers(PyObject *tuple, int64_t values[HR_MAX_RANK]) {
    int count = tuple ? hrpy_read_tuple(tuple, values) : -1;
    Py_XDECREF(tuple);
    return count;
}

static bool translate_numpy_dtype(PyObject *described, hr_dtype *dtype) {
    PyObject *native = PyObject_GetAttr(described, hrpy_name.s_isnative);
    PyObject *letter = native == Py_True ? PyObject_GetAttr(described, hrpy_name.s_char) : NULL;
    const char *format = letter ? PyUnicode_AsUTF8AndSize(letter, NULL) : NULL;
    bool known = format && read_format(format, dtype);
    Py_XDECREF(letter);
    Py_XDECREF(native);
    return known;
}

/* NumPy has one object for each plain dtype, so the last few are known by their addresses. */
static bool recall_numpy_dtype(PyObject *described, hr_dtype *dtype) {
    enum { RECENT = 4 };
    static PyObject *recent[RECENT];
    static hr_dtype meanings[RECENT];
    static unsigned count;
    for (int i = 0; i < RECENT; i++) {
        if (recent[i] == described) {
            *dtype = meanings[i];
            return true;
        }
    }
    if (!translate_numpy_dtype(described, dtype))
        return false;
    const unsigned at = count++ % RECENT;
    PyObject *oldest = recent[at];
    recent[at] = Py_NewRef(described);
    meanings[at] = *dtype;
    Py_XDECREF(oldest);
    return true;
}

static bool read_numpy_dtype(PyObject *object, hr_dtype *dtype) {
    PyObject *described = PyObject_GetAttr(object, hrpy_name.s_dtype);
    const bool known = described && recall_numpy_dtype(described, dtype);
    Py_XDECREF(described);
    return known;
}

static bool read_cupy_stream(hrpy_array *array, int64_t gpu) {
    PyObject *ordinal = PyLong_FromLongLong(gpu), *get = array->framework->current_stream;
    PyObject *stream = ordinal ? PyObject_CallFunctionObjArgs(get, ordinal, NULL) : NULL;
    int64_t handle = 0;
    const bool found = stream && read_integer(PyObject_GetAttr(stream, hrpy_name.s_ptr), &handle);
    Py_XDECREF(stream);
    Py_XDECREF(ordinal);
    array->stream = (void *)handle;
    return found;
}

/* CuPy's attributes are several times quicker to read than either of its protocols. */
bool hrpy_read_cupy(hrpy_array *array, hrpy_raw *raw) {
    PyObject *object = array->object, *memory = PyObject_GetAttr(object, hrpy_name.s_data);
    int64_t address = 0, gpu = 0;
    bool located = memory && read_integer(PyObject_GetAttr(memory, hrpy_name.s_ptr), &address) &&
                   read_integer(PyObject_GetAttr(memory, hrpy_name.s_device_id), &gpu);
    Py_XDECREF(memory);
    if (!located || gpu < 0)
        return false;
    raw->array =
        (hr_array){(void *)address, {HR_CUDA, (int32_t)gpu}, 0, {0}, raw->shape, raw->strides, 0};
    raw->array.ndim = read_integers(PyObject_GetAttr(object, hrpy_name.s_shape), raw->shape);
    return raw->array.ndim >= 0 &&
           read_integers(PyObject_GetAttr(object, hrpy_name.s_strides), raw->strides) ==
               raw->array.ndim &&
           read_numpy_dtype(object, &raw->array.dtype) && strides_to_elements(raw) &&
           read_cupy_stream(array, gpu);
}

/* The capsule stays unconsumed, so its own destructor gives the array back. */
bool hrpy_read_dlpack(hrpy_array *array, hrpy_raw *raw) {
    array->owner = PyObject_CallMethod(array->framework->adapter, "export", "O", array->object);
    array->stream = HRI_LEGACY_STREAM;
    if (array->owner && PyCapsule_IsValid(array->owner, "dltensor")) {
        raw->array = *(const hr_array *)PyCapsule_GetPointer(array->owner, "dltensor");
        return true;
    }
    const hrpy_dlpack_versioned *managed =
        array->owner ? PyCapsule_GetPointer(array->owner, "dltensor_versioned") : NULL;
    if (!managed || managed->version.major != HRPY_DLPACK_MAJOR)
        return false;
    raw->array = managed->tensor;
    /* A write to the producer's copy would be lost. */
    array->readonly = managed->flags & (HRPY_DLPACK_READ_ONLY | HRPY_DLPACK_IS_COPIED);
    return true;
}
