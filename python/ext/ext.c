#include "ext/ext.h"

#include <string.h>

PyObject *hrpy_errors[HR_ERROR_RACE + 1];

PyObject *hrpy_import(const char *module, const char *name) {
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *found = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return found;
}

int hrpy_errors_init(void) {
    static const char *const names[] = {
        [HR_OK] = "Error",
        [HR_ERROR_ARGUMENT] = "ArgumentError",
        [HR_ERROR_HOST_MEMORY] = "OutOfMemoryError",
        [HR_ERROR_DEVICE_MEMORY] = "DeviceMemoryError",
        [HR_ERROR_NO_DEVICE] = "NoDeviceError",
        [HR_ERROR_DEVICE] = "DeviceError",
        [HR_ERROR_LIBRARY] = "LibraryError",
        [HR_ERROR_COMPILE] = "CompileError",
        [HR_ERROR_MEMORY_FAULT] = "MemoryFault",
        [HR_ERROR_BOUNDS] = "BoundsError",
        [HR_ERROR_CANCELLED] = "Error",
        [HR_ERROR_ABORT] = "AbortError",
        [HR_ERROR_RACE] = "RaceError",
    };
    for (int status = 0; status <= HR_ERROR_RACE; status++) {
        hrpy_errors[status] = hrpy_import("handrail.errors", names[status]);
        if (!hrpy_errors[status])
            return -1;
    }
    return 0;
}

void hrpy_raise(hr_status status) {
    if (PyErr_Occurred())
        return;
    const char *message = hr_last_error();
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    if (text)
        PyErr_SetObject(hrpy_errors[status], text);
    Py_XDECREF(text);
}

PyObject *hrpy_tuple_of(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

int hrpy_read_tuple(PyObject *tuple, int64_t values[HR_MAX_RANK]) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > HR_MAX_RANK)
        return HRPY_REFUSE("%R has more than %d entries.", tuple, HR_MAX_RANK);
    for (Py_ssize_t i = 0; i < count; i++) {
        values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
        if (values[i] == -1 && PyErr_Occurred())
            return -1;
    }
    return (int)count;
}

PyObject *hrpy_take_exception(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value ? value : Py_NewRef(Py_None);
}

int hrpy_add_class(PyObject *module, PyType_Spec *spec, PyTypeObject **class) {
    *class = (PyTypeObject *)PyType_FromSpec(spec);
    return *class ? PyModule_AddType(module, *class) : -1;
}
