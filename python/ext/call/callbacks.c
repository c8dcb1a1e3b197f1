#include "ext/call/callbacks.h"

/* How many threads have an exception waiting. Other calls need not ask Python. */
static long failures;

int hrpy_convert_callable(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    const hri_signature *signature = call->call.signature;
    if (signature->is_kernel)
        return hrpy_refuse_value(object, to,
                                 "A kernel cannot call host code. Make the function a template "
                                 "argument, or pass a device function's hr.address(n).");
    PyObject *number = hrpy_hook("function_pointer", "(OOss)", object,
                                 hrpy_description_of(to->type), signature->name, to->name);
    char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    hrpy_held *held = PyErr_Occurred() ? NULL : hrpy_call_hold(call, object);
    if (!held)
        return -1;
    held->span = (hrpy_span){HRPY_SPAN_CODE, false, address, address, address};
    held->slot = to->slot;
    memcpy(to->slot, &address, sizeof address);
    return 0;
}

int hrpy_raise_from_callback(void) {
    if (failures == 0)
        return 0;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *error = hrpy_hook("callback_failure", "()");
    if (error == Py_None) {
        Py_DECREF(error);
        PyErr_Restore(type, value, traceback);
        return 0;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    if (error)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error,
                      PyException_GetTraceback(error));
    return -1;
}

static PyObject *count_failures(PyObject *Py_UNUSED(module), PyObject *step) {
    const long change = PyLong_AsLong(step);
    if (PyErr_Occurred())
        return NULL;
    failures += change;
    Py_RETURN_NONE;
}

static PyObject *in_host_call(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(hri_frame_current() != NULL);
}

/* (type, address) -> as a function would return that pointer */
static PyObject *pointer_value(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *description;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "OK", &description, &address))
        return NULL;
    const hri_ctype *type = hrpy_ctype_from(description);
    return type ? hrpy_value(NULL, type, &address) : NULL;
}

PyMethodDef hrpy_callback_methods[] = {{"count_callback_failures", count_failures, METH_O, NULL},
                                       {"in_host_call", in_host_call, METH_NOARGS, NULL},
                                       {"pointer_value", pointer_value, METH_VARARGS, NULL},
                                       {0}};
