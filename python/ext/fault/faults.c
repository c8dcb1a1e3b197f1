/* The Python side of the fault guard and of checked mode. */
#include "ext/fault/faults.h"

#include <unistd.h>

#include "call/startup.h"
#include "cuda/driver.h"
#include "fault/guard/guard.h"
#include "fault/guard/incident.h"

static _Atomic long checked_depth; /* XLA's threads read it */

void hrpy_choose_checks(hri_call *call, bool zoned) {
    call->checked = checked_depth > 0;
    call->zoned = zoned;
}

int hrpy_warn(const hri_call *call) {
    return call->warning ? PyErr_WarnEx(PyExc_RuntimeWarning, call->warning, 1) : 0;
}

void hrpy_raise_fault(const hri_call *call) {
    PyObject *explain = hrpy_import("handrail._diagnose.faults.explain", "finish_recovery");
    PyObject *error = explain ? PyObject_CallFunction(explain, "i", call->fault_record) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    else if (PyErr_ExceptionMatches(PyExc_Exception)) /* The plain message is better than none. */
        PyErr_Clear();
    Py_XDECREF(error);
    Py_XDECREF(explain);
    close(call->fault_record);
}

/* (python, script) */
static PyObject *install_guard(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *python, *script;
    if (!PyArg_ParseTuple(arguments, "yy", &python, &script) ||
        hrpy_check(hri_fault_set_reporter(python, script)) < 0 ||
        hrpy_check(hri_guard_install()) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* (path, name, the address of a program or 0). The GIL stays held, so no other thread meets the
 * library half started. */
static PyObject *open_guarded(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    hri_program *program;
    hri_signature signature = {.result = &(hri_ctype){.alignment = 1}};
    if (!PyArg_ParseTuple(arguments, "ysK", &path, &signature.name, &program))
        return NULL;
    hri_call call;
    hr_status status = hri_call_begin(&call, &signature);
    if (status == HR_OK)
        status = hri_startup_open(&call, path, program);
    if (call.fault_record >= 0)
        hrpy_raise_fault(&call);
    hri_call_end(&call);
    return hrpy_check(status) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *add_fault_note(PyObject *Py_UNUSED(module), PyObject *line) {
    const char *text = PyUnicode_AsUTF8AndSize(line, NULL);
    return !text || hrpy_check(hri_fault_add_note(text)) < 0 ? NULL : Py_NewRef(Py_None);
}

/* address -> (GPU, begin, size), or None outside GPU memory */
static PyObject *device_allocation(PyObject *Py_UNUSED(module), PyObject *address) {
    hri_allocation found = hri_allocation_of(PyLong_AsVoidPtr(address));
    if (PyErr_Occurred())
        return NULL;
    if (found.memory != HRI_DEVICE)
        Py_RETURN_NONE;
    return Py_BuildValue("(iKn)", found.gpu, (unsigned long long)found.begin,
                         (Py_ssize_t)found.bytes);
}

/* (1 to enter checked mode, or -1 to leave it) */
static PyObject *nest_checked(PyObject *Py_UNUSED(module), PyObject *step) {
    long change = PyLong_AsLong(step);
    if (PyErr_Occurred())
        return NULL;
    checked_depth += change;
    Py_RETURN_NONE;
}

PyMethodDef hrpy_fault_methods[] = {
    {"install_guard", install_guard, METH_VARARGS, NULL},
    {"open_guarded", open_guarded, METH_VARARGS, NULL},
    {"add_fault_note", add_fault_note, METH_O, NULL},
    {"device_allocation", device_allocation, METH_O, NULL},
    {"nest_checked", nest_checked, METH_O, NULL},
    {0},
};
