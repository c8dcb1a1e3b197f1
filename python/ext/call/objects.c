#include "ext/call/objects.h"

#include <stdlib.h>

#define X(name) PyTypeObject *hrpy_##name##_class;
HRPY_CALL_CLASSES(X)
#undef X
PyTypeObject *hrpy_strided_class, *hrpy_address_class, *hrpy_output_class;

void *hrpy_instance_new(PyTypeObject *class) {
    return PyType_GenericAlloc(class, 0);
}

void hrpy_instance_free(void *instance) {
    PyTypeObject *class = Py_TYPE((PyObject *)instance);
    ((freefunc)PyType_GetSlot(class, Py_tp_free))(instance);
    Py_DECREF(class);
}

hri_program *hrpy_get_program(PyObject *value, const char *name) {
    PyObject *found = hrpy_get(value, name);
    return found && Py_IS_TYPE(found, hrpy_program_class) ? &((hrpy_program *)found)->program
                                                          : NULL;
}

hrpy_cell *hrpy_cell_new(const hri_ctype *type, size_t count, const void *value) {
    hrpy_cell *self = hrpy_instance_new(hrpy_cell_class);
    if (!self)
        return NULL;
    self->type = type;
    self->count = count;
    /* With a byte to spare, a pointer to its end is not one to the next cell. */
    size_t alignment = (size_t)hri_max((int64_t)type->alignment, _Alignof(max_align_t));
    size_t bytes = (hrpy_cell_bytes(self) / alignment + 1) * alignment;
    self->data = aligned_alloc(alignment, bytes);
    if (!self->data) {
        Py_DECREF(self);
        hrpy_raise(HRI_NO_MEMORY(bytes, type->spelling));
        return NULL;
    }
    memset(self->data, 0, bytes);
    if (value)
        memcpy(self->data, value, hrpy_cell_bytes(self));
    return self;
}
