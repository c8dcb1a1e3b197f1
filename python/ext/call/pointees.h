/* What the pointers in a cell lead to. The cell keeps each pointee alive, whether Python or C code
 * stored the pointer, and every call that takes the cell takes its pointees too. */
#pragma once

#include "ext/call/convert.h"

/* Makes the call hold a cell's pointees. `data` is the cell's own, or a copy of it. */
int hrpy_hold_pointees(hrpy_call *call, const hrpy_cell *cell, char *data);

/* Stores a cell's value in to->slot, and checks what it points to by the rules of to->type. */
int hrpy_pass_value(hrpy_call *call, const hrpy_cell *cell, const hrpy_target *to);

/* The same for a held cell whose address the callee gets, as the pointer `to`. */
int hrpy_lend_cell(hrpy_call *call, hrpy_held *held, const hrpy_target *to);

/* Lends the cells that other cells lead to, once every argument is in place. */
int hrpy_lend_linked_cells(hrpy_call *call);

/* The pointee that a pointer cell's `address` is in or is the handle of, borrowed; or NULL. */
PyObject *hrpy_pointee_at(const hrpy_cell *cell, const char *address, hrpy_span *span);

/* Chooses a cell's pointees from what the call holds. Its value was made at `origin`. */
int hrpy_keep_pointees(hrpy_call *call, hrpy_cell *cell, const char *origin);
