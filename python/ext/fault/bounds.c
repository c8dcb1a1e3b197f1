#include "ext/fault/bounds.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

/* A kernel that never ends must not keep the process alive. */
#define EXIT_SECONDS 10

static bool is_capturing(int gpu, void *stream) {
    bool capturing = false;
    const hri_streams *streams = hri_cuda_device.streams;
    if (stream && streams->in_use())
        (void)streams->is_capturing(gpu < 0 ? streams->current() : gpu, stream, &capturing);
    return capturing;
}

/* To wait for a GPU would spoil a capture, be it of the call's stream or of a framework's. */
static int may_wait(int gpu, void *stream) {
    if (is_capturing(gpu, stream))
        return 0;
    PyObject *function = hrpy_import("handrail._call.streams", "current_stream");
    PyObject *found = function ? PyObject_CallNoArgs(function) : NULL;
    const int parsed = found && PyArg_ParseTuple(found, "Ki", &stream, &gpu);
    Py_XDECREF(found);
    Py_XDECREF(function);
    return parsed ? !is_capturing(gpu, stream) : -1;
}

/* A list of (description or None, the bytes of an hri_failure). */
static PyObject *take(bool collects) {
    if (collects) {
        PyThreadState *thread = PyEval_SaveThread();
        hri_bounds_collect();
        PyEval_RestoreThread(thread);
    }
    PyObject *list = PyList_New(0);
    for (hri_report report; list && hri_reports_take(&report);) {
        PyObject *item =
            Py_BuildValue("(Oy#)", report.checks ? report.checks->description : Py_None,
                          &report.failure, (Py_ssize_t)sizeof report.failure);
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

/* The exception for all that can be taken now, or None. */
static PyObject *explained(bool collects, bool has_run) {
    PyObject *explain = hrpy_import("handrail._diagnose.bounds", "explain");
    PyObject *reports = explain ? take(collects) : NULL;
    PyObject *error = reports ? PyObject_CallFunction(explain, "Oi", reports, has_run) : NULL;
    Py_XDECREF(reports);
    Py_XDECREF(explain);
    return error;
}

int hrpy_raise_reports(int gpu, void *stream, bool has_run) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return 0; /* Ctrl-C comes first. */
    PyObject *earlier = hrpy_take_exception();
    const int waits = may_wait(gpu, stream);
    PyObject *error = waits < 0 ? NULL : explained(waits, has_run);
    const int result = error == Py_None ? 0 : -1;
    if (error && error != Py_None) {
        if (earlier != Py_None)
            PyException_SetContext(error, Py_NewRef(earlier));
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), Py_NewRef(error), NULL);
    } else if (error && earlier != Py_None) {
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(earlier)), Py_NewRef(earlier),
                      PyException_GetTraceback(earlier));
    }
    Py_XDECREF(error);
    Py_XDECREF(earlier);
    return result;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    const int waits = may_wait(HRI_UNCHOSEN, NULL);
    if (waits == 0)
        (void)HRPY_REFUSE("hr.synchronize() cannot wait while a CUDA graph is being captured. Call "
                          "it after the capture.");
    if (waits <= 0)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const hr_status status = hri_cuda_device.streams->drain_used(false);
    PyEval_RestoreThread(thread);
    (void)hrpy_check(status);
    (void)hrpy_check_reports(HRI_UNCHOSEN, NULL, true);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static void *drain(void *unused) {
    (void)hri_cuda_device.streams->drain_used(true);
    hri_bounds_collect();
    return unused;
}

/* The remaining handlers still run. */
static void fail_exit(int status, void *Py_UNUSED(unused)) {
    if (status == 0)
        exit(EXIT_FAILURE); // NOLINT(cert-env32-c,concurrency-mt-unsafe)
}

static PyObject *report_at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    pthread_t waiter;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_SECONDS;
    if (hri_cuda_device.streams->is_watched() && pthread_create(&waiter, NULL, drain, NULL) == 0) {
        PyThreadState *thread = PyEval_SaveThread();
        if (pthread_timedjoin_np(waiter, NULL, &deadline) != 0 && hri_bounds_may_have_failed())
            hri_reports_add_unknown();
        PyEval_RestoreThread(thread);
    }
    PyObject *error = hri_reports_kept() ? explained(false, true) : Py_NewRef(Py_None);
    if (error != Py_None)
        on_exit(fail_exit, NULL);
    if (!error || error == Py_None)
        return error;
    PyObject *name = PyType_GetName(Py_TYPE(error));
    PySys_FormatStderr("handrail: no call was left to raise this.\n%V: %S\n", name, "Error", error);
    Py_XDECREF(name);
    Py_DECREF(error);
    Py_RETURN_NONE;
}

PyMethodDef hrpy_bounds_methods[] = {{"synchronize", synchronize, METH_NOARGS, NULL},
                                     {"report_at_exit", report_at_exit, METH_NOARGS, NULL},
                                     {0}};
