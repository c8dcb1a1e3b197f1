/* hr.Cell: a value that C code can be given the address of. */
#include <stdio.h>
#include <stdlib.h>

#include "ext/call/pointed.h"
#include "ext/call/pointees.h"

static PyObject *create(PyTypeObject *Py_UNUSED(class), PyObject *arguments,
                        PyObject *Py_UNUSED(keywords)) {
    PyObject *description;
    unsigned long long address = 0;
    if (!PyArg_ParseTuple(arguments, "O!|K", &PyTuple_Type, &description, &address)) {
        (void)HRPY_REFUSE("A cell comes from a module or library, as in module.new(\"int\", 3).");
        return NULL;
    }
    const hri_ctype *type = hrpy_ctype_from(description);
    hrpy_cell *self = type ? hrpy_cell_new(type, address ? 0 : 1, NULL) : NULL;
    if (self && address) {
        free(self->data);
        self->data = (char *)address;
        self->count = 1;
        self->is_variable = true;
    }
    return (PyObject *)self;
}

/* Every cycle passes through a list of pointees, which the collector can clear. */
static int traverse(hrpy_cell *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->pointees);
    Py_VISIT(self->parent);
    return 0;
}

static void destroy(hrpy_cell *self) {
    PyObject_GC_UnTrack(self);
    if (!self->is_variable)
        free(self->data);
    Py_XDECREF(self->pointees);
    Py_XDECREF((PyObject *)self->parent);
    hrpy_instance_free(self);
}

/* A cell's own value, or one of its fields or elements. */
typedef struct part {
    const hri_ctype *type;
    size_t offset;
} part;

/* Begins a call with no callee, which holds the cell's pointees as if they were `into`'s. */
static int begin(hrpy_call *call, const hrpy_cell *self, hrpy_cell *into) {
    static const hri_ctype nothing = {.alignment = 1};
    static const hri_signature signature = {.name = "", .declaration = "", .result = &nothing};
    int result = hrpy_call_begin(call, &signature);
    call->cell = into;
    return result < 0 ? -1 : hrpy_hold_pointees(call, self, into->data);
}

static PyObject *load(hrpy_cell *self, part from) {
    hrpy_call call;
    PyObject *value = begin(&call, self, self) < 0
                          ? NULL
                          : hrpy_value(&call, from.type, self->data + from.offset);
    hrpy_call_end(&call);
    return value;
}

static int fill(hrpy_call *call, part into, const char *name, PyObject *value) {
    hrpy_cell *draft = call->cell;
    hrpy_target to = {name, into.type, .slot = draft->data + into.offset};
    memset(to.slot, 0, into.type->size);
    for (hrpy_held *held = call->held; held; held = held->next)
        if ((uintptr_t)held->slot - (uintptr_t)to.slot < into.type->size)
            held->slot = NULL;
    return hrpy_convert(call, value, &to) < 0 ? -1 : hrpy_keep_pointees(call, draft, draft->data);
}

/* Goes through a draft, so that a refused value changes nothing. */
static int store(hrpy_cell *self, part into, const char *name, PyObject *value) {
    hrpy_cell *draft = hrpy_cell_new(self->type, 1, self->data);
    if (!draft)
        return -1;
    hrpy_call call;
    int result = begin(&call, self, draft) < 0 ? -1 : fill(&call, into, name, value);
    if (result == 0) {
        PyObject *earlier = self->pointees;
        memcpy(self->data + into.offset, draft->data + into.offset, into.type->size);
        self->pointees = draft->pointees;
        draft->pointees = earlier;
    }
    hrpy_call_end(&call);
    Py_DECREF(draft);
    return result;
}

/* Passes a new value on to the field that the cell was read from, if any. */
static int update_parent(hrpy_cell *cell) {
    part field = {cell->type, cell->offset};
    return cell->parent ? store(cell->parent, field, "value", (PyObject *)cell) : 0;
}

static int settle(hrpy_call *call) {
    for (const hrpy_held *held = call->held; held; held = held->next) {
        hrpy_cell *cell = (hrpy_cell *)held->object;
        if (!held->before ||
            (!call->stale && memcmp(held->before, cell->data, hrpy_cell_bytes(cell)) == 0))
            continue;
        if (hrpy_keep_pointees(call, cell, cell->data) < 0 || update_parent(cell) < 0)
            return -1;
    }
    /* A list is held before its items, so keeping it marks them as pointed to in time. */
    for (const hrpy_held *held = call->held; held; held = held->next) {
        hrpy_cell *cell = (hrpy_cell *)held->object;
        if (held->is_temporary && Py_REFCNT(held->object) > 1 &&
            hrpy_keep_pointees(call, cell, cell->data) < 0)
            return -1;
    }
    return 0;
}

int hrpy_settle_cells(hrpy_call *call) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int result = settle(call);
    if (type)
        PyErr_Restore(type, value, traceback);
    return result;
}

/* A pointer's value is its address, or None; that of a const char * is its text. */
static PyObject *get_value(PyObject *object, void *Py_UNUSED(unused)) {
    hrpy_cell *self = (hrpy_cell *)object;
    const hri_ctype *type = self->type;
    if (type->kind == HRI_KIND_STRUCT || type->kind == HRI_KIND_ARRAY)
        return hrpy_hook("fields_of", "(O)", self);
    PyObject *value = hrpy_value(NULL, type, self->data);
    if (!value || !Py_IS_TYPE(value, hrpy_cell_class))
        return value;
    Py_DECREF(value);
    return PyLong_FromVoidPtr(hrpy_address_in(self->data));
}

static int set_value(PyObject *object, PyObject *value, void *Py_UNUSED(unused)) {
    hrpy_cell *self = (hrpy_cell *)object;
    if (!value)
        return HRPY_REFUSE("A cell's value cannot be deleted. Assign another.");
    if (store(self, (part){self->type, 0}, "value", value) < 0)
        return -1;
    return update_parent(self);
}

static PyObject *get_type(PyObject *self, void *Py_UNUSED(unused)) {
    return Py_NewRef(hrpy_description_of(((hrpy_cell *)self)->type));
}

static int find_part(const hrpy_cell *self, PyObject *type, Py_ssize_t offset, part *found) {
    *found = (part){hrpy_ctype_from(type), (size_t)offset};
    if (!found->type)
        return -1;
    if (offset >= 0 && found->offset + found->type->size <= self->type->size)
        return 0;
    PyErr_SetString(PyExc_ValueError, "that part is outside the cell");
    return -1;
}

static PyObject *load_part(PyObject *self, PyObject *arguments) {
    PyObject *type;
    Py_ssize_t offset;
    part from;
    if (!PyArg_ParseTuple(arguments, "On", &type, &offset) ||
        find_part((hrpy_cell *)self, type, offset, &from) < 0)
        return NULL;
    return load((hrpy_cell *)self, from);
}

static PyObject *store_part(PyObject *self, PyObject *arguments) {
    PyObject *type, *value;
    Py_ssize_t offset;
    const char *name;
    part into;
    if (!PyArg_ParseTuple(arguments, "OnsO", &type, &offset, &name, &value) ||
        find_part((hrpy_cell *)self, type, offset, &into) < 0 ||
        store((hrpy_cell *)self, into, name, value) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *represent(PyObject *object) {
    const hrpy_cell *self = (hrpy_cell *)object;
    const hri_ctype *type = self->type;
    if (type->kind == HRI_KIND_POINTER || type->kind == HRI_KIND_STREAM) {
        char address[20]; /* Python 3.11 cannot format a size_t in hexadecimal. */
        snprintf(address, sizeof address, "0x%zx", *(size_t *)self->data);
        return PyUnicode_FromFormat("<cell of %s: %s>", type->spelling, address);
    }
    PyObject *value = get_value(object, NULL);
    PyObject *text = value ? PyUnicode_FromFormat("<cell of %s: %R>", type->spelling, value) : NULL;
    Py_XDECREF(value);
    return text;
}

static PyMethodDef methods[] = {
    {"view", (PyCFunction)(void (*)(void))hrpy_cell_view, METH_VARARGS | METH_KEYWORDS,
     "view($self, shape, dtype=None)\n--\n\n"
     "An hr.view of the numbers that this pointer leads to, on the host or a GPU.\n\n"
     "`shape` counts values of the pointed-to type, or of `dtype`, which a void * needs."},
    {"read", (PyCFunction)(void (*)(void))hrpy_cell_read, METH_VARARGS | METH_KEYWORDS,
     "read($self, count=None, dtype=None)\n--\n\n"
     "A copy of the value that this pointer leads to, or a list of `count` of them.\n\n"
     "With no count, a char * gives its string, as does any pointer with dtype=str."},
    {"_pointer", hrpy_cell_pointer, METH_NOARGS, NULL},
    {"_pointee", hrpy_cell_pointee, METH_NOARGS, NULL},
    {"_read", hrpy_cell_copy_out, METH_VARARGS, NULL},
    {"_load", load_part, METH_VARARGS, NULL},
    {"_store", store_part, METH_VARARGS, NULL},
    {0}};

static PyGetSetDef properties[] = {
    {"value", get_value, set_value,
     "What it holds. A pointer gives its address or None, and a struct a dict of its fields,\n"
     "whose items can be assigned.",
     NULL},
    {"_type", get_type, NULL, NULL, NULL},
    {0}};

static char doc[] =
    "A value of one C type, in host memory of its own. `new` of a module or library\n"
    "makes one, and a function returns a pointer as one.\n\n"
    "It passes by address for a pointer to its type, and otherwise as its value. It keeps\n"
    "alive what it points to.";

static PyType_Slot slots[] = {{Py_tp_new, create},        {Py_tp_dealloc, destroy},
                              {Py_tp_traverse, traverse}, {Py_tp_methods, methods},
                              {Py_tp_getset, properties}, {Py_tp_repr, represent},
                              {Py_tp_doc, doc},           {0}};

PyType_Spec hrpy_cell_spec = {"handrail.Cell", sizeof(hrpy_cell), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
