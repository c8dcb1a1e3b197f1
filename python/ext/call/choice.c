/* The key under which a choice among overloads is remembered. Calls with equal keys must be ranked
 * alike by handrail._call.ranking. */
#include "ext/call/invoke.h"

static PyObject *dtype_of(PyObject *object, const char *name) {
    hrpy_array array;
    if (hrpy_array_open(&array, object, name, HRPY_RECORDS) < 0)
        return NULL;
    hrpy_array_close(&array);
    static PyObject *names[HRI_USER_TYPES];
    if (array.record_bytes)
        Py_RETURN_NONE;
    PyObject **known = &names[array.tensor.type];
    if (!*known)
        *known = PyUnicode_FromString(hri_type_name(array.tensor.type));
    return Py_XNewRef(*known);
}

static PyObject *call_dtype_of(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object;
    const char *name;
    return PyArg_ParseTuple(arguments, "Os", &object, &name) ? dtype_of(object, name) : NULL;
}

PyMethodDef hrpy_choice_methods[] = {{"dtype_of", call_dtype_of, METH_VARARGS, NULL}, {0}};

/* An array's dtype, which most frameworks give without its being opened; or else NULL. */
static PyObject *array_key(PyObject *object) {
    const hrpy_framework *framework = hrpy_framework_of(object, "");
    if (framework && !framework->has_dtype)
        return dtype_of(object, "");
    const bool is_array =
        framework && PyType_GetSlot(Py_TYPE(object), Py_mp_length); /* no scalar */
    return is_array ? PyObject_GetAttr(object, hrpy_name.s_dtype) : NULL;
}

/* Its class, unless ranking asks for more. */
static PyObject *key_of(PyObject *object) {
    const unsigned long plain = Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS |
                                Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_UNICODE_SUBCLASS |
                                Py_TPFLAGS_BYTES_SUBCLASS;
    const bool is_strided = Py_IS_TYPE(object, hrpy_strided_class);
    if (is_strided)
        object = hrpy_get_object(object, "_array");
    PyTypeObject *class = Py_TYPE(object);
    const unsigned long flags = is_strided ? 0 : PyType_GetFlags(class); /* bytes may be an array */
    if (flags & Py_TPFLAGS_LONG_SUBCLASS) {
        int overflow;
        long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow || value < INT32_MIN || value > INT32_MAX)
            Py_RETURN_TRUE;
    } else if (class == hrpy_cell_class) {
        return PyLong_FromVoidPtr((void *)((hrpy_cell *)object)->type);
    } else if (!(flags & plain) && class != &PyFloat_Type && class != &PyComplex_Type &&
               class != hrpy_address_class && object != Py_None) {
        PyObject *dtype = array_key(object);
        if (dtype || (PyErr_Occurred() && !PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_ARGUMENT])))
            return dtype;
        PyErr_Clear(); /* Its parameter will take it as something else, or refuse it by name. */
    }
    return Py_NewRef((PyObject *)class);
}

/* A key in the making. While its items are those of `usual`, it needs no tuple of its own. */
typedef struct draft {
    PyObject *usual, *own;
    Py_ssize_t length, size;
} draft;

/* Takes the reference to `item`, which may be NULL. */
static bool append(draft *key, PyObject *item) {
    if (item && !key->own && key->usual && PyTuple_GetItem(key->usual, key->length) == item) {
        Py_DECREF(item);
        key->length++;
        return true;
    }
    if (item && !key->own && (key->own = PyTuple_New(key->size)))
        for (Py_ssize_t i = 0; i < key->length; i++)
            PyTuple_SetItem(key->own, i, Py_NewRef(PyTuple_GetItem(key->usual, i)));
    if (!key->own)
        Py_CLEAR(item);
    return item && PyTuple_SetItem(key->own, key->length++, item) == 0;
}

/* The first item says where the keywords start. Each gives its name and then its value's key. */
PyObject *hrpy_choice_key(bool launched, PyObject *arguments, PyObject *keywords, PyObject *usual) {
    const Py_ssize_t count = PyTuple_Size(arguments), named = keywords ? PyDict_Size(keywords) : 0;
    draft key = {.size = 1 + count + 2 * named};
    key.usual = usual && Py_SIZE(usual) == key.size ? usual : NULL;
    PyObject *name, *value;
    bool ok = append(&key, PyLong_FromSsize_t(2 * count + launched));
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = append(&key, key_of(PyTuple_GetItem(arguments, i)));
    for (Py_ssize_t at = 0; ok && named && PyDict_Next(keywords, &at, &name, &value);)
        ok = append(&key, Py_NewRef(name)) && append(&key, key_of(value));
    if (!ok)
        Py_CLEAR(key.own);
    return !ok || key.own ? key.own : Py_XNewRef(key.usual);
}
