/* Shows what a call does to a Watcher of handrail._call.tracing.extensions.watching. */
#include "ext/extension/extension.h"

#include "ext/attributes.h"

_Thread_local PyObject *hrpy_watcher;
_Thread_local bool hrpy_is_rehearsing;

int hrpy_watch_operation(PyObject *operation, const hr_ext_value *arguments, int count) {
    const hrpy_running *running = hrpy_running_now;
    if (!running || !running->watcher)
        return 0;
    PyObject *given = hrpy_value_object(&(hr_ext_value){HR_EXT_TUPLE, count, .items = arguments});
    PyObject *answer =
        given ? PyObject_CallMethod(running->watcher, "operation", "OO", operation, given) : NULL;
    Py_XDECREF(given);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

/* Takes the reference. The call raises the first failure as it ends, since C++ cannot be told. */
static bool is_true(hrpy_running *running, PyObject *answer) {
    PyObject *failure = answer ? NULL : hrpy_take_exception();
    if (running->error)
        Py_XDECREF(failure);
    else
        running->error = failure;
    Py_XDECREF(answer);
    return answer == Py_True;
}

bool hrpy_watch_launch(const char *symbol, void **values) {
    hrpy_running *running = hrpy_running_now;
    if (!running || !running->watcher)
        return true;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool runs = !PyErr_Occurred() && /* as after Ctrl-C in a kernel on the CPU */
                      is_true(running, PyObject_CallMethod(running->watcher, "launch", "sK", symbol,
                                                           (unsigned long long)values));
    PyGILState_Release(state);
    return runs;
}

/* (watcher, whether it is a rehearsal, function, arguments, keywords) -> the function's result */
static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *watcher, *function, *arguments, *keywords, *outer = hrpy_watcher;
    const bool was_rehearsing = hrpy_is_rehearsing;
    int is_rehearsal;
    if (!PyArg_ParseTuple(given, "OpOO!O!", &watcher, &is_rehearsal, &function, &PyTuple_Type,
                          &arguments, &PyDict_Type, &keywords))
        return NULL;
    hrpy_watcher = watcher;
    hrpy_is_rehearsing = is_rehearsal;
    PyObject *result = PyObject_Call(function, arguments, keywords);
    hrpy_watcher = outer;
    hrpy_is_rehearsing = was_rehearsing;
    return result;
}

static PyObject *is_watching(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(hrpy_watcher != NULL);
}

PyMethodDef hrpy_watch_methods[] = {
    {"watch", watch, METH_VARARGS, NULL}, {"is_watching", is_watching, METH_NOARGS, NULL}, {0}};
