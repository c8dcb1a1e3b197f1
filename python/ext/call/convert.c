/* The rules for numbers, structs and streams. pointers.c has those for pointers. */
#include "ext/call/convert.h"

#include <stdio.h>

#include "core/number.h"
#include "ext/call/pointees.h"

int hrpy_refuse_value(PyObject *object, const hrpy_target *to, const char *fix) {
    PyObject *shown = hrpy_hook("describe", "(O)", object);
    if (shown)
        (void)HRPY_REFUSE("%s is %U, but its type is %s. %s", to->name, shown, to->type->spelling,
                          fix);
    Py_XDECREF(shown);
    return -1;
}

PyObject *hrpy_as_number(PyObject *object) {
    if (PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object))
        return Py_NewRef(object);
    return hrpy_hook("as_number", "(O)", object);
}

/* Anything beyond 64 bits becomes some value that is beyond them too. */
static hri_int128 read_integer(PyObject *integer) {
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (!overflow)
        return small;
    unsigned long long large = PyLong_AsUnsignedLongLong(integer);
    if (!PyErr_Occurred())
        return large;
    PyErr_Clear();
    return overflow * ((hri_int128)1 << 65);
}

static int store_number(PyObject *object, PyObject *number, const hrpy_target *to) {
    hri_type dtype = to->type->dtype;
    if (dtype <= HRI_UINT64) {
        if (!PyLong_Check(number))
            return hrpy_refuse_value(object, to, "Pass an integer.");
        return hrpy_check(hri_store_integer(to->type, to->name, read_integer(number), to->slot));
    }
    bool is_complex = dtype == HRI_COMPLEX64 || dtype == HRI_COMPLEX128;
    if (number == Py_None || (PyComplex_Check(number) && !is_complex))
        return hrpy_refuse_value(object, to, is_complex ? "Pass a number." : "Pass a real number.");
    double real = PyComplex_RealAsDouble(number);
    if (real == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return HRPY_REFUSE("%s is too large for %s.", to->name, to->type->spelling);
    }
    hri_type part = !is_complex ? dtype : dtype == HRI_COMPLEX64 ? HRI_FLOAT32 : HRI_FLOAT64;
    hri_store_real(part, real, to->slot);
    if (is_complex)
        hri_store_real(part, PyComplex_Check(number) ? PyComplex_ImagAsDouble(number) : 0,
                       to->slot + to->type->size / 2);
    return 0;
}

static int convert_number(PyObject *object, const hrpy_target *to) {
    PyObject *number = hrpy_as_number(object);
    if (number == Py_None) {
        Py_DECREF(number);
        number = hrpy_hook("texture_handle", "(OO)", object, hrpy_description_of(to->type));
    }
    int result = number ? store_number(object, number, to) : -1;
    Py_XDECREF(number);
    return result;
}

/* "name.field", or "name[index]" if there is no field. */
static const char *part_name(hrpy_call *call, const char *name, const char *field,
                             Py_ssize_t index) {
    size_t room = strlen(name) + (field ? strlen(field) : 20) + 3;
    char *text = hrpy_call_allocate(call, room, 1);
    if (text && field)
        snprintf(text, room, "%s.%s", name, field);
    else if (text)
        snprintf(text, room, "%s[%zd]", name, index);
    return text;
}

int hrpy_convert_items(hrpy_call *call, PyObject *items, Py_ssize_t count, const hrpy_target *to) {
    hrpy_target each = *to;
    for (Py_ssize_t i = 0; i < count; i++, each.slot += each.type->size) {
        each.name = part_name(call, to->name, NULL, i);
        PyObject *item = each.name ? PySequence_GetItem(items, i) : NULL;
        int result = item ? hrpy_convert(call, item, &each) : -1;
        Py_XDECREF(item);
        if (result < 0)
            return -1;
    }
    return 0;
}

/* The hooks check the shape of an array or struct, and give its parts as a tuple. */
static PyObject *parts_of(PyObject *object, const hrpy_target *to) {
    if (PyTuple_CheckExact(object) && !to->type->has_union &&
        (size_t)PyTuple_Size(object) == to->type->length)
        return Py_NewRef(object);
    return hrpy_hook("parts_of", "(OOs)", object, hrpy_description_of(to->type), to->name);
}

static int convert_fields(hrpy_call *call, PyObject *parts, const hrpy_target *to) {
    for (size_t i = 0; i < to->type->length; i++) {
        const hri_field *field = &to->type->fields[i];
        hrpy_target part = {part_name(call, to->name, field->name, 0), field->type,
                            .slot = to->slot + field->offset};
        PyObject *value = part.name ? PyTuple_GetItem(parts, (Py_ssize_t)i) : NULL;
        if (value == Py_NotImplemented && to->type->has_union)
            continue;
        if (!value || hrpy_convert(call, value, &part) < 0)
            return -1;
    }
    return 0;
}

static int convert_aggregate(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    PyObject *parts = parts_of(object, to);
    if (!parts)
        return -1;
    hrpy_target first = {to->name, to->type->target, .slot = to->slot};
    int result = to->type->kind == HRI_KIND_STRUCT
                     ? convert_fields(call, parts, to)
                     : hrpy_convert_items(call, parts, (Py_ssize_t)to->type->length, &first);
    Py_DECREF(parts);
    return result;
}

int hrpy_read_stream(PyObject *object, const char *name, hrpy_stream *stream) {
    *stream = (hrpy_stream){.is_set = true, .gpu = HRI_UNCHOSEN};
    if (Py_IS_TYPE(object, hrpy_address_class)) {
        stream->handle = hrpy_get_address(object, "_value");
        return 0;
    }
    const hrpy_cell *cell = (hrpy_cell *)object;
    if (Py_IS_TYPE(object, hrpy_cell_class) && cell->type->kind == HRI_KIND_STREAM) {
        memcpy(&stream->handle, cell->data, sizeof stream->handle);
        return 0;
    }
    PyObject *found = hrpy_hook("stream_of", "(Os)", object, name);
    int parsed = found && PyArg_ParseTuple(found, "Ki", &stream->handle, &stream->gpu);
    Py_XDECREF(found);
    return parsed ? 0 : -1;
}

static int convert_stream(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    if (object == Py_None) {
        hrpy_stream_slot *waiting = hrpy_call_allocate(call, sizeof *waiting, sizeof(void *));
        if (!waiting)
            return -1;
        *waiting = (hrpy_stream_slot){call->stream_slots, to->slot};
        call->stream_slots = waiting;
        return 0;
    }
    hrpy_stream stream;
    if (hrpy_read_stream(object, to->name, &stream) < 0)
        return -1;
    memcpy(to->slot, &stream.handle, sizeof stream.handle);
    if (!call->context.stream.is_set)
        call->context.stream = stream;
    return Py_IS_TYPE(object, hrpy_cell_class) ? hrpy_pass_value(call, (hrpy_cell *)object, to) : 0;
}

static int convert_cell(hrpy_call *call, const hrpy_cell *cell, const hrpy_target *to) {
    const hri_ctype *type = cell->type;
    if (strcmp(type->identity, to->type->identity) == 0 && type->size == to->type->size)
        return hrpy_pass_value(call, cell, to);
    if (type->kind != HRI_KIND_NUMBER || to->type->kind != HRI_KIND_NUMBER)
        return hrpy_refuse_value((PyObject *)cell, to, "Pass a value or a cell of that type.");
    PyObject *value = hrpy_value(NULL, type, cell->data);
    int result = value ? convert_number(value, to) : -1;
    Py_XDECREF(value);
    return result;
}

int hrpy_convert(hrpy_call *call, PyObject *object, const hrpy_target *to) {
    hri_kind kind = to->type->kind;
    if (kind == HRI_KIND_POINTER || kind == HRI_KIND_REFERENCE)
        return hrpy_convert_pointer(call, object, to);
    if (kind == HRI_KIND_STREAM)
        return convert_stream(call, object, to);
    if (Py_IS_TYPE(object, hrpy_cell_class))
        return convert_cell(call, (hrpy_cell *)object, to);
    if (kind == HRI_KIND_NUMBER)
        return convert_number(object, to);
    if (kind == HRI_KIND_ARRAY || kind == HRI_KIND_STRUCT)
        return convert_aggregate(call, object, to);
    return hrpy_refuse_value(object, to, "Only C code can make such a value.");
}
