/* _native.Overload: a signature, with the code behind it. */
#include "core/device.h"
#include "ext/call/invoke.h"
#include "fault/guard/stand_ins.h"

static int fill(hrpy_overload *self, PyObject *overload, PyObject *signature) {
    hri_host_function *function = &self->function;
    hrpy_read_signature(signature, &self->signature, self->kept);
    *function = (hri_host_function){.address = hrpy_get_address(overload, "address"),
                                    .trampoline =
                                        (hri_trampoline *)hrpy_get_integer(overload, "trampoline"),
                                    .program = hrpy_get_program(overload, "program")};
    self->signature.is_for_cpu = hri_program_is_for_cpu(function->program);
    const char *symbol = hrpy_get_text(signature, "symbol");
    if (!symbol)
        return -1;
    if (self->signature.is_kernel && function->program)
        self->kernel = hri_program_find(function->program, symbol);
    else if (function->address && function->trampoline)
        return hrpy_check(hri_stand_ins_watch(function->address, &function->library));
    if (!self->kernel)
        PyErr_Format(PyExc_ValueError, "there is no code for %s", symbol);
    return self->kernel ? 0 : -1;
}

static PyObject *create(PyTypeObject *class, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *overload, *signature;
    if (!PyArg_ParseTuple(arguments, "OO", &overload, &signature))
        return NULL;
    hrpy_overload *self = hrpy_instance_new(class);
    if (self && (!(self->kept = PySequence_List(arguments)) || fill(self, overload, signature) < 0))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(hrpy_overload *self) {
    Py_XDECREF(self->kept);
    hrpy_instance_free(self);
}

static PyMethodDef methods[] = {{"check", (PyCFunction)(void (*)(void))hrpy_check_arguments,
                                 METH_VARARGS | METH_KEYWORDS, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec hrpy_overload_spec = {"handrail._native.Overload", sizeof(hrpy_overload), 0,
                                  Py_TPFLAGS_DEFAULT, slots};
