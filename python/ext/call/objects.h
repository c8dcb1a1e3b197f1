/* The objects behind calls. handrail._call builds them, and _native.pyi gives their constructors.
 */
#pragma once

#include "ext/attributes.h"

#include "call/host.h"

/* Each file's class. hrpy_add_call_classes creates them, and adds them to the module. */
#define HRPY_CALL_CLASSES(X) X(program) X(overload) X(cell) X(function)

#define X(name)                            \
    extern PyType_Spec hrpy_##name##_spec; \
    extern PyTypeObject *hrpy_##name##_class;
HRPY_CALL_CLASSES(X)
#undef X

/* Of what hr.strided, hr.address and hr.output give. */
extern PyTypeObject *hrpy_strided_class, *hrpy_address_class, *hrpy_output_class;

/* A zeroed instance of `class`, and the last step of its deallocation. */
void *hrpy_instance_new(PyTypeObject *class);
void hrpy_instance_free(void *instance);

/* A CType of handrail._types as C knows it, which is never freed; and the reverse, borrowed. */
const hri_ctype *hrpy_ctype_from(PyObject *description);
PyObject *hrpy_description_of(const hri_ctype *type);

/* Reads what declared_signature gives into an hri_signature. */
hrpy_reader hrpy_read_signature;

typedef struct hrpy_program {
    PyObject base;
    PyObject *kept; /* a list of all that the rest points to */
    hri_program program;
} hrpy_program;

/* That of the attribute `name`, which is a Program or None. */
hri_program *hrpy_get_program(PyObject *value, const char *name);

/* One kernel or host function. */
typedef struct hrpy_overload {
    PyObject base;
    PyObject *kept;
    hri_signature signature;
    hri_user_kernel *kernel; /* of function.program, or NULL for a host function */
    hri_host_function function;
    bool has_variant[HRI_CHECK_NONE + 1]; /* whether its program is built for that `bounds` */
} hrpy_overload;

/* A value of one C type, in memory of its own. */
typedef struct hrpy_cell {
    PyObject base;
    const hri_ctype *type;
    char *data;
    size_t count;             /* 1, except in the cell that stands for a list argument */
    PyObject *pointees;       /* see pointees.h; a list, or NULL */
    struct hrpy_cell *parent; /* the cell whose pointer at `offset` this was read from, or NULL */
    size_t offset;
    bool is_variable; /* `data` is a library's */
} hrpy_cell;

/* A cell that holds a copy of `value`, or zeros if that is NULL. */
hrpy_cell *hrpy_cell_new(const hri_ctype *type, size_t count, const void *value);

static inline size_t hrpy_cell_bytes(const hrpy_cell *cell) {
    return cell->count * cell->type->size;
}
