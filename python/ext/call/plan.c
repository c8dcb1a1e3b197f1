#include "ext/call/plan.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "call/arrays.h"
#include "call/launch.h"
#include "core/number.h"
#include "ext/fault/bounds.h"
#include "ext/fault/faults.h"
#include "ext/ops/exit.h"

#define NO_ARRAY (-1)
#define BUCKETS 256

typedef struct plan {
    hrpy_call rehearsed; /* holds the arguments' bytes, and lists the pointers among them */
    hrpy_overload *overload;
    hrpy_options options;
    size_t count;
    int64_t *indices; /* for each of rehearsed.call.arrays: its stand-in's, or NO_ARRAY */
    int64_t result;   /* the index of the array that takes the function's result, or NO_ARRAY */
    int64_t key[2];
    const struct plan *next;
} plan;

/* A compiled program may outlive whatever traced it, so these are only ever added to. */
static const plan *_Atomic kept[BUCKETS];

static void destroy(PyObject *capsule) {
    plan *self = PyCapsule_GetPointer(capsule, NULL);
    hrpy_call_end(&self->rehearsed);
    Py_DECREF((PyObject *)self->overload);
    free(self);
}

static int find_stand_ins(plan *self, PyObject *written) {
    hrpy_call *call = &self->rehearsed;
    for (const hri_call_array *array = call->call.arrays; array; array = array->next)
        self->count++;
    int64_t *index = self->indices = hrpy_call_allocate(call, self->count * sizeof *index, 8);
    if (!index)
        return -1;
    for (const hri_call_array *array = call->call.arrays; array; array = array->next, index++) {
        const hrpy_held *held = call->held;
        while (held && !(held->is_array && held->slot == array->slot))
            held = held->next;
        *index = held ? hrpy_get_integer(held->object, "index") : NO_ARRAY;
        if (PyErr_Occurred() ||
            (held && held->array.written && PyList_Append(written, held->object) < 0))
            return -1;
    }
    return 0;
}

PyObject *hrpy_plan_new(PyObject *overload, const hrpy_options *options, PyObject *arguments,
                        PyObject *keywords) {
    if (options->stream.is_set) {
        (void)HRPY_REFUSE("A stream cannot be chosen in a trace, since the framework places the "
                          "work itself. Leave it out.");
        return NULL;
    }
    plan *self = aligned_alloc(_Alignof(plan), sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    memset(self, 0, sizeof *self);
    self->overload = (hrpy_overload *)Py_NewRef(overload);
    self->options = *options;
    PyObject *capsule = PyCapsule_New(self, NULL, destroy);
    if (!capsule) {
        Py_DECREF(overload);
        free(self);
        return NULL;
    }
    PyObject *written = PyList_New(0), *result = NULL;
    if (written &&
        hrpy_rehearse(&self->rehearsed, self->overload, options, arguments, keywords) == 0 &&
        find_stand_ins(self, written) == 0)
        result = Py_BuildValue("(Oy#OO)", PyList_GetItem(self->overload->kept, 0), options,
                               (Py_ssize_t)sizeof *options, written, capsule);
    Py_XDECREF(written);
    Py_DECREF(capsule);
    return result;
}

static const plan *find(const int64_t key[2]) {
    const plan *each = kept[(uint64_t)key[0] % BUCKETS];
    while (each && memcmp(each->key, key, sizeof each->key) != 0)
        each = each->next;
    return each;
}

/* (capsule, a key of 16 bytes, the result's index) */
static PyObject *keep_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    const char *key;
    Py_ssize_t bytes;
    long long result;
    if (!PyArg_ParseTuple(arguments, "Oy#L", &capsule, &key, &bytes, &result))
        return NULL;
    plan *self = PyCapsule_GetPointer(capsule, NULL);
    if (!self)
        return NULL;
    memcpy(self->key, key, (size_t)hri_min(bytes, sizeof self->key));
    if (!find(self->key)) {
        Py_INCREF(capsule);
        self->result = result;
        self->next = kept[(uint64_t)self->key[0] % BUCKETS];
        kept[(uint64_t)self->key[0] % BUCKETS] = self;
    }
    Py_RETURN_NONE;
}

/* ---- A run. None of this has the GIL, until `explain`. ---- */

/* Memory of the rehearsal, and this run's own copy of it. */
typedef struct block {
    const char *begin, *end;
    char *copy;
} block;

/* Copies each argument, and each string, struct or list that one points to. The list ends in a
 * block with no copy. */
static const block *copy_values(const plan *self, hri_call *call) {
    const hri_call *rehearsed = &self->rehearsed.call;
    const size_t count = call->signature->count;
    block *blocks = hri_call_allocate(call, (count + self->count + 1) * sizeof *blocks, 8);
    if (!blocks)
        return NULL;
    block *next = blocks;
    for (size_t i = 0; i < count; i++) {
        const char *begin = rehearsed->values[i];
        const size_t bytes = call->signature->parameters[i].type->size;
        *next++ = (block){begin, begin + bytes, memcpy(call->values[i], begin, bytes)};
    }
    for (const hri_call_array *array = rehearsed->arrays; array; array = array->next) {
        if (array->is_users)
            continue;
        const size_t bytes = (size_t)(array->end - array->begin);
        char *copy =
            hri_call_allocate(call, bytes, (size_t)hri_max((int64_t)array->target->alignment, 1));
        if (!copy)
            return NULL;
        *next++ = (block){array->begin, array->end, memcpy(copy, array->begin, bytes)};
    }
    return blocks;
}

static char *moved(const block *blocks, const void *address) {
    const char *at = address;
    for (const block *each = blocks; each->copy; each++)
        if (at == each->begin || (each->begin < at && at < each->end))
            return each->copy + (at - each->begin);
    return NULL;
}

static hri_rule rule_of(const hri_call *rehearsed, const hri_call_array *array) {
    for (size_t i = 0; i < rehearsed->signature->count; i++)
        if (rehearsed->values[i] == array->slot)
            return rehearsed->signature->parameters[i].rule;
    return (hri_rule){.access = array->access};
}

static hr_status add_array(hri_call *call, const hri_call_array *like, hri_rule rule,
                           const hr_array *array, void *slot) {
    hri_tensor tensor;
    HRI_TRY(hri_tensor_from_array(array, like->name, &tensor));
    if (tensor.gpu != HRI_HOST)
        call->gpu = tensor.gpu;
    return hri_call_add_array(call, like->name, like->target, rule,
                              (hri_offer){&tensor, .any_layout = like->has_gaps}, slot);
}

static hr_status fill(const plan *self, hri_call *call, const hr_array *arrays, int64_t count) {
    const hri_call *rehearsed = &self->rehearsed.call;
    const block *blocks = copy_values(self, call);
    if (!blocks)
        return HR_ERROR_HOST_MEMORY;
    const int64_t *index = self->indices;
    for (const hri_call_array *each = rehearsed->arrays; each; each = each->next, index++) {
        const hri_rule rule = rule_of(rehearsed, each);
        char *slot = moved(blocks, each->slot);
        if (!slot || *index >= count || self->result >= count)
            return HRI_REFUSE("This custom call was not made by this version of handrail.");
        HRI_TRY(*index != NO_ARRAY ? add_array(call, each, rule, &arrays[*index], slot)
                                   : hri_call_add_memory(call, each->name, each->target, rule,
                                                         moved(blocks, each->begin),
                                                         (size_t)(each->end - each->begin),
                                                         each->is_device_table, slot));
    }
    for (const hrpy_stream_slot *each = self->rehearsed.stream_slots; each; each = each->next)
        memcpy(moved(blocks, each->slot), &call->stream, sizeof call->stream);
    return hri_call_check_arrays(call);
}

static bool has_failing_status(const plan *self, const hri_call *call) {
    const hri_signature *signature = call->signature;
    return signature->returns_status && !self->options.ignores_status &&
           hri_load_integer(signature->result->dtype, call->result) != signature->success;
}

static hr_status store_result(const hri_call *call, const hr_array *array) {
    hri_tensor to;
    HRI_TRY(hri_tensor_from_array(array, "the result", &to));
    hri_tensor from = to;
    from.data = call->result;
    from.gpu = HRI_HOST;
    return hri_copy(&to, &from, call->stream);
}

static void raise_status(const hri_call *call) {
    const hri_ctype *type = call->signature->result;
    Py_XDECREF(hrpy_hook("raise_status", "(ON)", hrpy_description_of(type),
                         hrpy_value(NULL, type, call->result)));
}

/* Fails with the class and words of the exception that a call from Python would raise. */
static hr_status explain(const plan *self, const hri_call *call, hr_status status) {
    if (call->fault_record >= 0)
        hrpy_raise_fault(call);
    if (hrpy_check(status) == 0 && has_failing_status(self, call))
        raise_status(call);
    if (hrpy_check_reports(call->gpu, call->stream, true) == 0 && !PyErr_Occurred() &&
        hrpy_warn(call) == 0)
        return HR_OK;
    hrpy_name_error(call->signature);
    PyObject *error = hrpy_take_exception(), *name = PyType_GetName(Py_TYPE(error));
    PyObject *message = PyUnicode_FromFormat("%V: %S", name, "Error", error);
    const char *text = message ? PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
    status = HRI_FAIL(status == HR_OK ? HR_ERROR_DEVICE : status, "%s",
                      text ? text : call->signature->name);
    PyErr_Clear();
    Py_XDECREF(message);
    Py_XDECREF(name);
    Py_DECREF(error);
    return status;
}

static hr_status conclude(const plan *self, const hri_call *call, hr_status status) {
    if (status == HR_OK && !call->warning && !has_failing_status(self, call) &&
        !hri_bounds_may_have_failed())
        return HR_OK;
    if (!hrpy_visit_begin())
        return status != HR_OK ? status : HRI_FAIL(HR_ERROR_CANCELLED, "Python is exiting.");
    const PyGILState_STATE state = PyGILState_Ensure();
    status = explain(self, call, status);
    PyGILState_Release(state);
    hrpy_visit_end();
    return status;
}

static hr_status run(const plan *self, hri_call *call, const hr_array *arrays, int64_t count) {
    const hrpy_overload *overload = self->overload;
    const hrpy_options *options = &self->options;
    HRI_TRY(fill(self, call, arrays, count));
    call->bounds = options->bounds;
    hrpy_choose_checks(call, options->has_guard ? options->guard : !overload->signature.is_bound);
    HRI_TRY(overload->kernel ? hri_launch(call, overload->kernel, options->geometry)
                             : hri_host_call(call, &overload->function));
    return self->result == NO_ARRAY ? HR_OK : store_result(call, &arrays[self->result]);
}

hr_status hrpy_plan_run(const int64_t key[2], const hr_array *arrays, int64_t count, void *stream) {
    const plan *self = find(key);
    if (!self)
        return HRI_REFUSE("This program calls code that this process has not traced, or that has "
                          "changed since. Load the code, and trace the function again.");
    hri_call call;
    hrpy_work_begin();
    hr_status status = hri_call_begin(&call, &self->overload->signature);
    call.stream = stream;
    status = conclude(self, &call, status == HR_OK ? run(self, &call, arrays, count) : status);
    hri_call_end(&call);
    hrpy_work_end();
    return status;
}

/* (class, name, value). Unlike setattr, it leaves the class's slot for a special method as it is.
 */
static PyObject *set_without_slot(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *class, *name, *value;
    if (!PyArg_ParseTuple(arguments, "O!UO", &PyType_Type, &class, &name, &value))
        return NULL;
    PyObject *members = PyObject_GenericGetDict(class, NULL);
    const int result = members ? PyDict_SetItem(members, name, value) : -1;
    Py_XDECREF(members);
    PyType_Modified((PyTypeObject *)class);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef hrpy_plan_methods[] = {{"keep_plan", keep_plan, METH_VARARGS, NULL},
                                   {"set_without_slot", set_without_slot, METH_VARARGS, NULL},
                                   {0}};
