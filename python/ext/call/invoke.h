/* Runs a call from Python. */
#pragma once

#include "ext/call/convert.h"

#include "call/geometry.h"

/* What `[grid, block]`, `over` and `configure` have set. */
typedef struct hrpy_options {
    bool has_grid, has_block;
    bool ignores_status; /* configure(check=False) */
    hri_geometry geometry;
    hrpy_stream stream;
    const hrpy_cell *stream_cell; /* what it came from, if that is a cell */
    hri_bounds_mode bounds;
    bool has_guard, guard; /* whether checked mode puts guard zones around its arrays */
} hrpy_options;

/* Converts and checks the arguments, runs an Overload in stream order, and gives its result.
 * Nothing has happened unless it sets `*accepted`. */
PyObject *hrpy_invoke(PyObject *overload, const hrpy_options *options, PyObject *arguments,
                      PyObject *keywords, bool *accepted);

/* Only the first step of that. Gives None. */
PyObject *hrpy_check_arguments(PyObject *overload, PyObject *arguments, PyObject *keywords);

/* Begins `call`, and does all that comes before running it. hrpy_call_end is always due. */
int hrpy_rehearse(hrpy_call *call, hrpy_overload *overload, const hrpy_options *options,
                  PyObject *arguments, PyObject *keywords);

/* From choice.c. `usual` is NULL or an earlier key, and is itself the result if nothing differs. */
PyObject *hrpy_choice_key(bool launched, PyObject *arguments, PyObject *keywords, PyObject *usual);
extern PyMethodDef hrpy_choice_methods[];

/* Names the function in the error that is on its way, and shows its signature with a refusal. */
void hrpy_name_error(const hri_signature *signature);
