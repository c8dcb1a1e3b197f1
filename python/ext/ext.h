/* What every file of the extension handrail._native shares. Unless a function says otherwise, it
 * needs the GIL, and fails by returning -1 or NULL with an exception set. */
#pragma once

#include <Python.h>

#include "core/status.h"

/* The classes of handrail.errors, by status. */
extern PyObject *hrpy_errors[HR_ERROR_RACE + 1];

int hrpy_errors_init(void);
void hrpy_exit_init(void);
void hrpy_interrupt_init(void);

/* Raises hr_last_error() as the class for `status`, unless an exception is already on its way. */
void hrpy_raise(hr_status status);

static inline int hrpy_check(hr_status status) {
    if (status == HR_OK)
        return 0;
    hrpy_raise(status);
    return -1;
}

/* Raises ArgumentError, with PyErr_Format's conversions, and yields -1. */
#define HRPY_REFUSE(...) (PyErr_Format(hrpy_errors[HR_ERROR_ARGUMENT], __VA_ARGS__), -1)

/* Clears the exception, if any, and returns it or None. */
PyObject *hrpy_take_exception(void);

/* Creates a class, which is never freed, and adds it to the module. */
int hrpy_add_class(PyObject *module, PyType_Spec *spec, PyTypeObject **class);

/* module.name, importing the module if need be. */
PyObject *hrpy_import(const char *module, const char *name);

PyObject *hrpy_tuple_of(int count, const int64_t *values);

/* Reads a tuple of at most HR_MAX_RANK integers, and returns how many. */
int hrpy_read_tuple(PyObject *tuple, int64_t values[HR_MAX_RANK]);

/* Each of these files' functions, for the module. */
extern PyMethodDef hrpy_operator_methods[], hrpy_xla_methods[], hrpy_view_methods[],
    hrpy_exit_methods[], hrpy_compile_methods[], hrpy_fault_methods[], hrpy_sha256_methods[];

/* Adds the classes of call/objects.h. */
int hrpy_add_call_classes(PyObject *module);
