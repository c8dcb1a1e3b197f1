/* Reads the Python values that stand for those of core/signature.h. */
#include "core/formula.h"
#include "ext/call/objects.h"

typedef struct described {
    hri_ctype type;
    PyObject *description;
} described;

PyObject *hrpy_description_of(const hri_ctype *type) {
    return ((const described *)type)->description;
}

static const hri_ctype *get_type(PyObject *value, const char *name) {
    PyObject *description = hrpy_get(value, name);
    return description ? hrpy_ctype_from(description) : NULL;
}

static void read_field(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    *(hri_field *)into = (hri_field){.name = hrpy_get_text(value, "name"),
                                     .type = get_type(value, "type"),
                                     .offset = (size_t)hrpy_get_integer(value, "offset")};
}

static int read_type(PyObject *value, hri_ctype *type, PyObject *kept) {
    static const char *const kinds[] = {"void",  "number", "pointer", "reference",   "stream",
                                        "array", "struct", "opaque",  "unsupported", NULL};
    *type = (hri_ctype){.kind = (hri_kind)hrpy_get_word(value, "kind", kinds),
                        .spelling = hrpy_get_text(value, "spelling"),
                        .identity = hrpy_get_text(value, "identity"),
                        .size = (size_t)hrpy_get_integer(value, "size"),
                        .alignment = (size_t)hrpy_get_integer(value, "alignment"),
                        .is_const = hrpy_get_integer(value, "const"),
                        .has_union = hrpy_get(value, "group") != NULL,
                        .target = get_type(value, "target"),
                        .length = (size_t)hrpy_get_integer(value, "length")};
    if (type->kind == HRI_KIND_STRUCT)
        type->fields =
            hrpy_get_items(value, "fields", read_field, sizeof(hri_field), &type->length, kept);
    const char *dtype = hrpy_get_text(value, "dtype");
    if (!dtype)
        return -1;
    type->has_dtype = hri_type_from_name(dtype, &type->dtype);
    type->has_pointers = type->kind == HRI_KIND_ARRAY
                             ? type->target && type->target->has_pointers
                             : type->target || type->kind == HRI_KIND_STREAM;
    for (size_t i = 0; type->fields && i < type->length; i++)
        type->has_pointers |= type->fields[i].type->has_pointers;
    return 0;
}

const hri_ctype *hrpy_ctype_from(PyObject *description) {
    static PyObject *addresses, *kept; /* of every type so far */
    if ((!kept && !(kept = PyList_New(0))) || (!addresses && !(addresses = PyDict_New())))
        return NULL;
    PyObject *address = PyDict_GetItemWithError(addresses, description);
    if (address)
        return PyLong_AsVoidPtr(address);
    described *made = hrpy_allocate(sizeof *made, kept);
    if (!made || read_type(description, &made->type, kept) < 0 ||
        PyList_Append(kept, description) < 0)
        return NULL;
    made->description = description;
    address = PyLong_FromVoidPtr(made);
    int stored = address ? PyDict_SetItem(addresses, description, address) : -1;
    Py_XDECREF(address);
    return stored < 0 ? NULL : &made->type;
}

static void read_formula(PyObject *value, void *into, PyObject *kept) {
#define X(constant, name) name,
    static const char *const names[] = {HRI_OPERATORS(X) NULL};
#undef X
    size_t count;
    *(hri_formula *)into =
        (hri_formula){.op = (hri_operator)hrpy_get_word(value, "operator", names),
                      .value = hrpy_get_integer(value, "value"),
                      .operands = hrpy_get_items(value, "operands", read_formula,
                                                 sizeof(hri_formula), &count, kept)};
}

static const hri_formula *get_formula(PyObject *value, const char *name, PyObject *kept) {
    PyObject *tree = hrpy_get(value, name);
    hri_formula *formula = tree ? hrpy_allocate(sizeof *formula, kept) : NULL;
    if (formula)
        read_formula(tree, formula, kept);
    return formula;
}

static void read_size(PyObject *value, void *into, PyObject *kept) {
    *(hri_size *)into = (hri_size){.text = hrpy_get_text(value, "text"),
                                   .least = get_formula(value, "least", kept),
                                   .allows_null = hrpy_get_integer(value, "allows_null")};
}

static void read_choice(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    *(hri_choice *)into = (hri_choice){hrpy_get_integer(value, "key"), get_type(value, "type")};
}

static void read_parameter(PyObject *value, void *into, PyObject *kept) {
    static const char *const accesses[] = {"", "reads", "writes", NULL};
    static const char *const residences[] = {"", "device", "host", NULL};
    hri_parameter *self = into;
    self->name = hrpy_get_text(value, "name");
    self->type = get_type(value, "type");
    PyObject *defaults = hrpy_get(value, "default");
    self->omitted = defaults ? PyTuple_GetItem(defaults, 0) : NULL;
    self->key = get_formula(value, "key", kept);
    self->rule =
        (hri_rule){(hri_access)hrpy_get_word(value, "access", accesses),
                   (hri_residence)hrpy_get_word(value, "residence", residences), self->key != NULL};
    self->sizes =
        hrpy_get_items(value, "sizes", read_size, sizeof(hri_size), &self->size_count, kept);
    self->choices = hrpy_get_items(value, "choices", read_choice, sizeof(hri_choice),
                                   &self->choice_count, kept);
}

void hrpy_read_signature(PyObject *value, void *into, PyObject *kept) {
    hri_signature *self = into;
    *self = (hri_signature){.name = hrpy_get_text(value, "name"),
                            .declaration = hrpy_get_text(value, "declaration"),
                            .result = get_type(value, "result"),
                            .is_kernel = hrpy_get_integer(value, "is_kernel"),
                            .is_bound = hrpy_get_integer(value, "is_bound"),
                            .destroys = hrpy_get_integer(value, "destroys"),
                            .returns_status = hrpy_get(value, "success") != NULL,
                            .success = hrpy_get_integer(value, "success"),
                            .column_major = get_formula(value, "column_major", kept)};
    self->parameters = hrpy_get_items(value, "parameters", read_parameter, sizeof(hri_parameter),
                                      &self->count, kept);
}
