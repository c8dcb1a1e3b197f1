#include "ext/call/pointed.h"

#include "cuda/access.h"
#include "ext/call/handles.h"
#include "ext/call/pointees.h"

PyObject *hrpy_cell_view(PyObject *cell, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"shape", "dtype", NULL};
    PyObject *shape, *dtype = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:view", names, &shape, &dtype))
        return NULL;
    return hrpy_hook("follow", "(sOOO)", "view", cell, shape, dtype);
}

PyObject *hrpy_cell_read(PyObject *cell, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"count", "dtype", NULL};
    PyObject *count = Py_None, *dtype = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO:read", names, &count, &dtype))
        return NULL;
    return hrpy_hook("follow", "(sOOO)", "read", cell, count, dtype);
}

static char *address_of(PyObject *cell) {
    const hrpy_cell *self = (hrpy_cell *)cell;
    return self->type->size == sizeof(void *) ? hrpy_address_in(self->data) : NULL;
}

PyObject *hrpy_cell_pointer(PyObject *cell, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(address_of(cell));
}

PyObject *hrpy_cell_pointee(PyObject *cell, PyObject *Py_UNUSED(unused)) {
    const char *address = address_of(cell);
    hrpy_span span;
    PyObject *object = hrpy_pointee_at((hrpy_cell *)cell, address, &span);
    if (object && span.kind != HRPY_SPAN_HANDLE)
        return Py_BuildValue("(nO)", (Py_ssize_t)(span.end - address), object);
    if (object && hrpy_check_handle(object, "The pointer") < 0)
        return NULL;
    return Py_BuildValue("(OO)", Py_None, Py_None);
}

static PyObject *values_in(const hrpy_cell *copy) {
    PyObject *values = PyList_New((Py_ssize_t)copy->count);
    for (size_t i = 0; values && i < copy->count; i++) {
        PyObject *value = hrpy_value(NULL, copy->type, copy->data + i * copy->type->size);
        if (!value || PyList_SetItem(values, (Py_ssize_t)i, value) < 0)
            Py_CLEAR(values);
    }
    return values;
}

PyObject *hrpy_cell_copy_out(PyObject *cell, PyObject *arguments) {
    PyObject *description;
    Py_ssize_t count, bytes;
    const hri_ctype *type = PyArg_ParseTuple(arguments, "On", &description, &count)
                                ? hrpy_ctype_from(description)
                                : NULL;
    if (!type)
        return NULL;
    if (__builtin_mul_overflow(count, type->size, &bytes) || bytes < 0) {
        (void)HRPY_REFUSE("count is %zd, too many for any memory. Correct it.", count);
        return NULL;
    }
    hrpy_cell *copy = hrpy_cell_new(type, (size_t)count, NULL);
    if (!copy)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const hr_status status =
        hri_access_copy("read", copy->data, address_of(cell), (size_t)bytes, HRI_HOST);
    PyEval_RestoreThread(thread);
    PyObject *values = hrpy_check(status) < 0 ? NULL : values_in(copy);
    Py_DECREF(copy);
    return values;
}
