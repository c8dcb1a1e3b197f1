/* The methods of a cell that follow its pointer. handrail._call.pointed has their rules. */
#pragma once

#include "ext/call/objects.h"

PyObject *hrpy_cell_view(PyObject *cell, PyObject *arguments, PyObject *keywords);
PyObject *hrpy_cell_read(PyObject *cell, PyObject *arguments, PyObject *keywords);

/* Its address, even that of a string. */
PyObject *hrpy_cell_pointer(PyObject *cell, PyObject *unused);

/* The bytes that are left of the object that it points into, and that object; or two of None.
 * Refuses a destroyed handle. */
PyObject *hrpy_cell_pointee(PyObject *cell, PyObject *unused);

/* (type, count) -> a list of the values that it points to, in any memory */
PyObject *hrpy_cell_copy_out(PyObject *cell, PyObject *arguments);
