/* What the other files know of PyTorch and of the running call. */
#include "ext/extension/extension.h"

hrpy_torch hrpy_pytorch;
_Thread_local hrpy_running *hrpy_running_now;

void *hrpy_current_stream(int gpu) {
    const hrpy_dlpack_exchange *exchange = hrpy_pytorch.framework->exchange;
    void *stream = NULL;
    if (exchange && gpu >= 0 && exchange->current_stream(HR_CUDA, gpu, &stream) == 0)
        return stream;
    PyGILState_STATE state = PyGILState_Ensure();
    PyErr_Clear();
    PyObject *handle = PyObject_CallFunction(hrpy_pytorch.current_stream, "i", gpu);
    stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    PyErr_Clear(); /* With no usable GPU, the launch says so. */
    Py_XDECREF(handle);
    PyGILState_Release(state);
    return stream;
}

int hrpy_overrides_off(bool has_subclass, PyObject **undo) {
    *undo = NULL;
    if (!has_subclass) {
        PyObject *has_mode = PyObject_CallNoArgs(hrpy_pytorch.has_function_mode);
        Py_XDECREF(has_mode);
        if (has_mode != Py_True)
            return has_mode ? 0 : -1;
    }
    *undo = PyObject_CallNoArgs(hrpy_pytorch.without_overrides);
    PyObject *entered = *undo ? PyObject_CallMethod(*undo, "__enter__", NULL) : NULL;
    if (!entered)
        Py_CLEAR(*undo);
    Py_XDECREF(entered);
    return *undo ? 0 : -1;
}

void hrpy_overrides_on(PyObject *undo) {
    if (!undo)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallMethod(undo, "__exit__", "OOO", Py_None, Py_None, Py_None));
    Py_DECREF(undo);
    PyErr_Restore(type, value, traceback);
}
