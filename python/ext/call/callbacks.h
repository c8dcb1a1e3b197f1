/* Function pointers that lead to Python. handrail._call.callbacks makes them. */
#pragma once

#include "ext/call/convert.h"

/* Stores the address at which C code can call `object`. */
int hrpy_convert_callable(hrpy_call *call, PyObject *object, const hrpy_target *to);

/* If a callback has raised during this thread's call, raises that instead of any other error. */
int hrpy_raise_from_callback(void);

extern PyMethodDef hrpy_callback_methods[];
