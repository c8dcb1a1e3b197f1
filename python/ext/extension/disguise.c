/* On the CPU device, a CPU tensor passes for one on cuda:0 wherever it would have been on a GPU. */
#include "ext/extension/extension.h"

static bool has_items(const hr_ext_value *value) {
    return value->tag == HR_EXT_LIST || value->tag == HR_EXT_TUPLE;
}

void hrpy_disguise(const hr_ext_value *values, int64_t count) {
    for (const hr_ext_value *each = values; each < values + count; each++) {
        if (has_items(each))
            hrpy_disguise(each->items, each->count);
        if (each->tag != HR_EXT_TENSOR || each->handle->references > 1 ||
            each->handle->device_type != HRPY_ON_CPU)
            continue;
        ((hrpy_counted *)each->handle)->is_disguised = true;
        hrpy_show_disguise(each->handle);
    }
}

static const hrpy_counted *tensor_of(const hr_ext_value *value) {
    return value->tag == HR_EXT_TENSOR ? (const hrpy_counted *)value->handle : NULL;
}

static bool any_is_disguised(const hr_ext_value *values, int64_t count) {
    for (const hr_ext_value *each = values; each < values + count; each++)
        if (has_items(each) ? any_is_disguised(each->items, each->count)
                            : tensor_of(each) && tensor_of(each)->is_disguised)
            return true;
    return false;
}

static const hr_ext_value *device_among(const hr_ext_value *values, int count) {
    for (const hr_ext_value *each = values; each < values + count; each++)
        if (each->tag == HR_EXT_DEVICE)
            return each;
    return NULL;
}

bool hrpy_result_is_disguised(const hr_ext_value *arguments, int count) {
    const hr_ext_value *device = device_among(arguments, count);
    return device ? device->device[0] == HRPY_ON_CUDA : any_is_disguised(arguments, count);
}

PyObject *hrpy_copy_if_moved(PyObject *result, const hr_ext_value *arguments, int count) {
    const hr_ext_value *device = device_among(arguments, count);
    const hrpy_counted *source = device ? tensor_of(arguments) : NULL;
    if (!source || source->object != result ||
        source->is_disguised == (device->device[0] == HRPY_ON_CUDA))
        return result;
    PyObject *copy = PyObject_CallMethod(result, "clone", NULL);
    Py_DECREF(result);
    return copy;
}

bool hrpy_may_try_disguise(const hrpy_running *running) {
    for (const hri_call_array *array = running->call.arrays; array; array = array->next)
        if (hrpy_counted_at(array)->shown.uses & HR_EXT_TOOK_POINTER)
            return false;
    return !running->may_have_written && PyErr_ExceptionMatches(PyExc_Exception) &&
           (!PyErr_ExceptionMatches(hrpy_errors[HR_OK]) ||
            PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_ABORT]));
}
