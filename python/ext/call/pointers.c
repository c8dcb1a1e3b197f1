/* The rules for pointers and references. call/arrays.c has those that look at an array's layout. */
#include "ext/call/pointees.h"

#include "call/arrays.h"
#include "ext/call/callbacks.h"

static void store(const hrpy_target *to, const void *address) {
    memcpy(to->slot, &address, sizeof address);
}

static int store_raw(hrpy_call *call, const hrpy_target *to, const void *address) {
    call->call.has_raw_address |= to->type->target->kind != HRI_KIND_OPAQUE;
    store(to, address);
    return 0;
}

static hrpy_held *hold_memory(hrpy_call *call, PyObject *owner, char *data, size_t bytes,
                              const hrpy_target *to) {
    hrpy_held *held = hrpy_call_hold(call, owner);
    if (held) {
        held->span = (hrpy_span){HRPY_SPAN_MEMORY, false, data, data, data + bytes};
        held->slot = to->slot;
    }
    return held;
}

static int add_memory(hrpy_call *call, const hrpy_held *held, const hrpy_target *to) {
    const hri_ctype *target = to->type->target;
    const bool may_upload = target->kind == HRI_KIND_POINTER || target->kind == HRI_KIND_STRUCT;
    return hrpy_check(hri_call_add_memory(&call->call, to->name, target, to->rule, held->span.data,
                                          (size_t)(held->span.end - held->span.data),
                                          held->is_temporary && may_upload, to->slot));
}

static int convert_array(hrpy_call *call, PyObject *object, const hrpy_target *to,
                         bool any_layout) {
    hrpy_held *held = hrpy_call_hold(call, object);
    if (!held)
        return -1;
    held->span = (hrpy_span){.kind = HRPY_SPAN_ARRAY, .any_layout = any_layout};
    held->slot = to->slot;
    return hrpy_convert_held(call, held, to);
}

static int convert_text(hrpy_call *call, PyObject *text, const hrpy_target *to) {
    PyObject *encoded =
        PyUnicode_Check(text) ? hrpy_hook("encode", "(Os)", text, to->name) : Py_NewRef(text);
    if (!encoded)
        return -1;
    const hrpy_held *held = hold_memory(call, encoded, PyBytes_AsString(encoded),
                                        (size_t)PyBytes_Size(encoded) + 1, to);
    Py_DECREF(encoded);
    return held ? add_memory(call, held, to) : -1;
}

/* Lays out a list's items, or else the one `object`, in a cell, which outlasts the call if the
 * callee hands out a pointer into it. */
static int convert_temporary(hrpy_call *call, PyObject *object, bool is_list,
                             const hrpy_target *to) {
    const hri_ctype *target = to->type->target;
    Py_ssize_t count = is_list ? PySequence_Size(object) : 1, total;
    if (count < 0)
        return -1;
    if (__builtin_mul_overflow(count, target->size, &total))
        return HRPY_REFUSE("%s has %zd items, too many for any memory. Pass a shorter list.",
                           to->name, count);
    hrpy_cell *cell = hrpy_cell_new(target, (size_t)count, NULL);
    hrpy_held *held =
        cell ? hold_memory(call, (PyObject *)cell, cell->data, (size_t)total, to) : NULL;
    Py_XDECREF((PyObject *)cell);
    if (!held)
        return -1;
    held->is_temporary = true;
    call->has_cells |= target->has_pointers;
    hrpy_target first = {to->name, target, to->rule, held->span.data};
    int result = is_list ? hrpy_convert_items(call, object, count, &first)
                         : hrpy_convert(call, object, &first);
    return result < 0 ? -1 : add_memory(call, held, to);
}

static bool takes_constants(const hrpy_call *call, const hrpy_target *to) {
    const hri_ctype *target = to->type->target;
    return !call->call.signature->is_kernel && !hri_may_write(target, to->rule) &&
           (target->kind == HRI_KIND_NUMBER || target->kind == HRI_KIND_STRUCT ||
            target->kind == HRI_KIND_ARRAY);
}

/* A kernel gets a copy of it on its own device. */
static bool is_constant_struct(const hrpy_call *call, const hrpy_target *to) {
    return !call->cell && to->type->target->kind == HRI_KIND_STRUCT &&
           !hri_may_write(to->type->target, to->rule);
}

static const char *advice_for_kernel(const hrpy_call *call) {
    return call->call.signature->is_for_cpu ? "Pass an array." : "Pass an array on the GPU.";
}

/* A Python number, string, list, tuple or dict. */
static int convert_constant(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    const hri_ctype *target = to->type->target;
    bool is_list =
        PyList_Check(object) || (PyTuple_Check(object) && target->kind != HRI_KIND_STRUCT);
    if (is_list && target->kind == HRI_KIND_POINTER && !call->cell)
        return convert_temporary(call, object, true, to);
    if (PyUnicode_Check(object))
        return hrpy_refuse_value(object, to,
                                 "Only a host function's const char * takes a str. Pass an array, "
                                 "or for a host function's bytes, text.encode().");
    if ((takes_constants(call, to) && !call->cell) ||
        (is_constant_struct(call, to) && (PyDict_Check(object) || PyTuple_Check(object))))
        return convert_temporary(call, object, is_list, to);
    if (PyLong_Check(object))
        return hrpy_refuse_value(object, to,
                                 "Pass the array itself, or a cell. For a raw address, which "
                                 "cannot be checked, pass hr.address(n).");
    if (call->call.signature->is_kernel)
        return hrpy_refuse_value(object, to, advice_for_kernel(call));
    return hrpy_refuse_value(object, to,
                             "Pass an array or a cell: what is written to a copy would be lost.");
}

/* As in C, void * mixes with other pointers; but it does not become a library's handle. */
static bool passes_as(const hri_ctype *pointer, const hri_ctype *target) {
    return pointer->target &&
           (hrpy_same_type(pointer->target, target) || target->kind == HRI_KIND_VOID ||
            (pointer->target->kind == HRI_KIND_VOID && target->has_dtype));
}

static int convert_cell(hrpy_call *call, hrpy_cell *cell, const hrpy_target *to) {
    const hri_ctype *type = cell->type, *target = to->type->target;
    if (!hrpy_same_type(type, target) && passes_as(type, target)) {
        call->call.has_raw_address |= target->kind != HRI_KIND_OPAQUE;
        return hrpy_pass_value(call, cell, to);
    }
    if (call->call.signature->is_kernel && is_constant_struct(call, to))
        return convert_temporary(call, (PyObject *)cell, false, to);
    if (call->call.signature->is_kernel)
        return hrpy_refuse_value((PyObject *)cell, to, advice_for_kernel(call));
    if (hrpy_same_type(type, target) || target->kind == HRI_KIND_VOID) {
        hrpy_held *held = hold_memory(call, (PyObject *)cell, cell->data, type->size, to);
        return !held || hrpy_lend_cell(call, held, to) < 0 ? -1 : add_memory(call, held, to);
    }
    /* Where the header says void *, the cell may hold the bits of a type that C lacks. */
    if (takes_constants(call, to) && !call->cell && !to->rule.is_typed)
        return convert_temporary(call, (PyObject *)cell, false, to);
    return hrpy_refuse_value((PyObject *)cell, to, "Pass a cell or handle of that very type.");
}

static int convert(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    if (object == Py_None && to->type->kind == HRI_KIND_REFERENCE)
        return hrpy_refuse_value(object, to, "A reference cannot be NULL. Pass a cell.");
    if (object == Py_None)
        return store(to, NULL), 0;
    if (Py_IS_TYPE(object, hrpy_cell_class))
        return convert_cell(call, (hrpy_cell *)object, to);
    if (Py_IS_TYPE(object, hrpy_address_class))
        return store_raw(call, to, hrpy_get_address(object, "_value"));
    if (Py_IS_TYPE(object, hrpy_strided_class))
        return convert_array(call, hrpy_get_object(object, "_array"), to, true);
    const unsigned long text = Py_TPFLAGS_UNICODE_SUBCLASS | Py_TPFLAGS_BYTES_SUBCLASS;
    const unsigned long constant = Py_TPFLAGS_UNICODE_SUBCLASS | Py_TPFLAGS_LONG_SUBCLASS |
                                   Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS |
                                   Py_TPFLAGS_DICT_SUBCLASS;
    unsigned long flags = PyType_GetFlags(Py_TYPE(object));
    if ((flags & text) && takes_constants(call, to) &&
        strcmp(to->type->target->identity, "char") == 0)
        return convert_text(call, object, to);
    if ((flags & constant) || PyFloat_Check(object) || PyComplex_Check(object))
        return convert_constant(call, object, to);
    if (to->type->target->kind == HRI_KIND_OPAQUE && PyCallable_Check(object))
        return hrpy_convert_callable(call, object, to);
    return convert_array(call, object, to, false);
}

int hrpy_convert_pointer(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    if (!call->cell || !PyUnicode_Check(object))
        return convert(call, object, to);
    PyObject *encoded = hrpy_hook("encode", "(Os)", object, to->name);
    int result = encoded ? convert(call, encoded, to) : -1;
    Py_XDECREF(encoded);
    return result;
}
