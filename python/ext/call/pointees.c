#include "ext/call/pointees.h"

#include "call/arrays.h"
#include "ext/call/handles.h"

/* With the object, an item of hrpy_cell.pointees. */
typedef struct entry {
    hrpy_span span;
    ptrdiff_t offset; /* of the pointer that it was stored in, or -1 if one only leads into it */
} entry;

typedef int visitor(void *context, const hri_ctype *type, char *slot);

typedef struct untyped {
    visitor *visit;
    void *context;
} untyped;

/* Which member of a union is in use is unknown, so each of its pointers is taken as a void *. */
static int visit_untyped(void *context, const hri_ctype *type, char *slot) {
    static const hri_ctype targets[] = {
        {.spelling = "void", .identity = "void", .alignment = 1},
        {.spelling = "const void", .identity = "void", .alignment = 1, .is_const = true}};
    static const hri_ctype pointers[] = {{.kind = HRI_KIND_POINTER, .target = &targets[0]},
                                         {.kind = HRI_KIND_POINTER, .target = &targets[1]}};
    const untyped *outer = context;
    return outer->visit(outer->context, type->target ? &pointers[type->target->is_const] : type,
                        slot);
}

static int each_pointer(const hri_ctype *type, size_t count, char *value, visitor *visit,
                        void *context) {
    untyped outer = {visit, context};
    if (type->has_union) {
        visit = visit_untyped;
        context = &outer;
    }
    int result = 0;
    for (size_t i = 0; type->has_pointers && result == 0 && i < count; i++, value += type->size) {
        if (type->kind == HRI_KIND_ARRAY)
            result = each_pointer(type->target, type->length, value, visit, context);
        else if (type->kind != HRI_KIND_STRUCT)
            result = visit(context, type, value);
        else
            for (size_t f = 0; result == 0 && f < type->length; f++)
                result = each_pointer(type->fields[f].type, 1, value + type->fields[f].offset,
                                      visit, context);
    }
    return result;
}

static bool covers(hrpy_span span, const char *address) {
    return address && span.begin <= address && address <= span.end;
}

/* What was stored in `slot`, if it is still there; or else the memory that `address` is in, or is
 * the end of. */
static hrpy_held *find_pointee(hrpy_held *first, const hri_ctype *type, const char *slot,
                               const char *address) {
    hrpy_held *best = NULL;
    for (hrpy_held *held = first; held; held = held->next) {
        if (held->slot == slot && held->span.data == address)
            return held;
        if (type->target && covers(held->span, address) &&
            (!best || held->span.end > best->span.end))
            best = held;
    }
    return best;
}

int hrpy_hold_pointees(hrpy_call *call, const hrpy_cell *cell, char *data) {
    PyObject *pointees = cell->pointees;
    call->has_cells |= cell->type->has_pointers;
    for (Py_ssize_t i = 0; pointees && i < PyList_Size(pointees); i++) {
        PyObject *pair = PyList_GetItem(pointees, i);
        hrpy_held *held = hrpy_call_hold(call, PyTuple_GetItem(pair, 0));
        if (!held)
            return -1;
        entry kept;
        memcpy(&kept, PyBytes_AsString(PyTuple_GetItem(pair, 1)), sizeof kept);
        held->span = kept.span;
        held->slot = kept.offset < 0 ? NULL : data + kept.offset;
    }
    return 0;
}

PyObject *hrpy_pointee_at(const hrpy_cell *cell, const char *address, hrpy_span *span) {
    for (Py_ssize_t i = 0; cell->pointees && i < PyList_Size(cell->pointees); i++) {
        PyObject *pair = PyList_GetItem(cell->pointees, i);
        memcpy(span, PyBytes_AsString(PyTuple_GetItem(pair, 1)), sizeof *span);
        if (span->data == address || covers(*span, address))
            return PyTuple_GetItem(pair, 0);
    }
    return NULL;
}

/* ---- Before a call ---- */

typedef struct review {
    hrpy_call *call;
    hrpy_held **first; /* of the cell's pointees */
    hrpy_target whole;
    bool is_output; /* so a pointer that has gone stale may be there only to be replaced */
} review;

/* An array that the pointer only leads into, so its dtype and layout say nothing. */
static int review_part_of_array(const review *self, hrpy_held *held, const hrpy_target *to) {
    if (hrpy_open_held(self->call, held, to) < 0)
        return -1;
    if (covers(held->span, hrpy_address_in(to->slot)))
        return 0;
    if (self->is_output)
        return hrpy_clear_later(self->call, held, to->slot);
    return HRPY_REFUSE(
        "%s points into an array that has been resized since. Get the pointer again.", to->name);
}

static int review_pointer(void *context, const hri_ctype *type, char *slot) {
    const review *self = context;
    char *address = hrpy_address_in(slot);
    hrpy_held *held = find_pointee(*self->first, type, slot, address);
    if (!held || held->span.kind == HRPY_SPAN_CODE)
        return 0;
    hrpy_target to = {self->whole.name, type, self->whole.rule, slot};
    if (held->span.kind == HRPY_SPAN_HANDLE)
        return self->is_output && hrpy_handle_is_destroyed(held->object)
                   ? hrpy_clear_later(self->call, held, slot)
                   : hrpy_check_handle(held->object, to.name);
    if (held->span.kind == HRPY_SPAN_ARRAY)
        return held->slot == slot && held->span.data == address
                   ? hrpy_convert_held(self->call, held, &to)
                   : review_part_of_array(self, held, &to);
    if (Py_IS_TYPE(held->object, hrpy_cell_class))
        held->link = (hrpy_link){to.name, type};
    return hrpy_check(hri_call_add_memory(&self->call->call, to.name, type->target, to.rule,
                                          address, (size_t)(held->span.end - address), false,
                                          slot));
}

static int review_cell(hrpy_call *call, const hrpy_cell *cell, hrpy_target whole, bool is_output) {
    if (!whole.type->target || whole.type->kind == HRI_KIND_ARRAY)
        whole.rule = (hri_rule){0}; /* A rule is for a pointer, and not for a struct's fields. */
    review self = {call, call->last_held, whole, is_output};
    if (hrpy_hold_pointees(call, cell, whole.slot) < 0)
        return -1;
    if (call->cell || !*self.first)
        return 0;
    return each_pointer(whole.type, cell->count, whole.slot, review_pointer, &self);
}

int hrpy_pass_value(hrpy_call *call, const hrpy_cell *cell, const hrpy_target *to) {
    memmove(to->slot, cell->data, cell->type->size);
    return review_cell(call, cell, *to, false);
}

int hrpy_lend_cell(hrpy_call *call, hrpy_held *held, const hrpy_target *to) {
    const hrpy_cell *cell = (hrpy_cell *)held->object;
    const hri_ctype *type = cell->type, *target = to->type->target;
    if (call->cell || !type->has_pointers)
        return 0;
    held->before = hrpy_call_allocate(call, hrpy_cell_bytes(cell), 1);
    if (!held->before)
        return -1;
    memcpy(held->before, cell->data, hrpy_cell_bytes(cell));
    /* The callee's own type says which pointers it may write through. */
    if (target->has_pointers && hrpy_same_type(type, target))
        type = target;
    bool is_destroyed = call->call.signature->destroys && type->kind != HRI_KIND_STRUCT;
    return review_cell(call, cell, (hrpy_target){to->name, type, to->rule, cell->data},
                       hri_may_write(target, to->rule) && !is_destroyed);
}

int hrpy_lend_linked_cells(hrpy_call *call) {
    PyObject *seen = NULL;
    int result = 0;
    for (hrpy_held *held = call->held; held && result == 0; held = held->next) {
        if (!held->link.type)
            continue;
        seen = seen ? seen : PySet_New(NULL);
        int found = seen ? PySet_Contains(seen, held->object) : -1;
        const hrpy_target to = {.name = held->link.name, .type = held->link.type};
        if (found < 0 ||
            (!found && (PySet_Add(seen, held->object) < 0 || hrpy_lend_cell(call, held, &to) < 0)))
            result = -1;
    }
    Py_XDECREF(seen);
    return result;
}

/* ---- After a call or an assignment ---- */

typedef struct keeping {
    const hrpy_call *call;
    const char *data, *origin;
    PyObject *pointees;
} keeping;

static int append(const keeping *self, PyObject *object, hrpy_span span, ptrdiff_t offset) {
    const entry kept = {span, offset};
    PyObject *pair = Py_BuildValue("(Oy#)", object, (const char *)&kept, (Py_ssize_t)sizeof kept);
    int result = pair ? PyList_Append(self->pointees, pair) : -1;
    Py_XDECREF(pair);
    return result;
}

static int append_new_handle(const keeping *self, char *address, ptrdiff_t offset) {
    PyObject *handle = hrpy_handle_new();
    hrpy_span span = {.kind = HRPY_SPAN_HANDLE, .data = address};
    int result = handle ? append(self, handle, span, offset) : -1;
    Py_XDECREF(handle);
    return result;
}

static int keep_pointer(void *context, const hri_ctype *type, char *slot) {
    const keeping *self = context;
    ptrdiff_t offset = slot - self->data;
    char *address = hrpy_address_in(slot);
    /* What Python stored stays even if C code has moved the pointer, which it may have saved. */
    const hrpy_held *stored = self->call->held;
    while (stored && (stored->slot != self->origin + offset || !stored->span.kind ||
                      stored->span.kind == HRPY_SPAN_HANDLE))
        stored = stored->next;
    if (stored && append(self, stored->object, stored->span, offset) < 0)
        return -1;
    if (!address || (stored && covers(stored->span, address)))
        return 0;
    const hrpy_held *found = find_pointee(self->call->held, type, self->origin + offset, address);
    if (!found)
        return append_new_handle(self, address, offset);
    return append(self, found->object, found->span,
                  found->span.kind == HRPY_SPAN_HANDLE ? offset : -1);
}

int hrpy_keep_pointees(hrpy_call *call, hrpy_cell *cell, const char *origin) {
    keeping self = {call, cell->data, origin, PyList_New(0)};
    int result =
        self.pointees ? each_pointer(cell->type, cell->count, cell->data, keep_pointer, &self) : -1;
    PyObject *unused = result == 0 ? cell->pointees : self.pointees;
    if (result == 0)
        cell->pointees = self.pointees;
    Py_XDECREF(unused);
    return result;
}
