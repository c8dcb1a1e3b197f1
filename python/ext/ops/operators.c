/* Runs any entry of the table of operations. handrail._ops has already parsed its keywords. */
#include "ext/call/context.h"

#include "core/clock.h"
#include "cuda/driver.h"
#include "ext/fault/bounds.h"
#include "ext/ops/exit.h"
#include "ops/operation.h"

/* Smaller work on the CPU keeps the GIL, which could take longer to get back than the work takes.
 */
#define SMALL_ELEMENTS 4096
#define SIGNAL_CHECK_NANOSECONDS 50000000

typedef struct call {
    hrpy_context context;
    hrpy_array arrays[HRI_MAX_OPERANDS]; /* inputs, then outputs */
    const hri_operation *operation;
    hri_operands operands; /* the arrays' tensors, which the operation may replace with copies */
    hri_number parameters[HRI_MAX_PARAMETERS];
    const char *dtype; /* the name of the type that is asked for, or NULL */
    int count;
    hr_options options;
    int32_t gpus[HRI_MAX_GPUS];
    PyObject *progress;
    PyThreadState *thread; /* set while the GIL is released */
    int64_t checked_at;
} call;

static int64_t now(void) {
    return hri_clock_read(CLOCK_MONOTONIC_COARSE);
}

/* Runs the user's callback, and lets Ctrl-C through. An exception stops the work and stays set. */
static int report(int64_t done, int64_t total, void *user) {
    call *c = user;
    bool due = c->progress || (done < total && now() - c->checked_at >= SIGNAL_CHECK_NANOSECONDS);
    if (!due || !hrpy_visit_begin())
        return hrpy_work_is_moot();
    PyEval_RestoreThread(c->thread);
    if (PyErr_CheckSignals() == 0 && c->progress)
        Py_XDECREF(PyObject_CallFunction(c->progress, "LL", (long long)done, (long long)total));
    int stop = PyErr_Occurred() != NULL;
    c->thread = PyEval_SaveThread();
    hrpy_visit_end();
    c->checked_at = now();
    return stop;
}

/* `settings` is a handrail._ops.settings.Settings, or None for the defaults. */
static int read_settings(call *c, PyObject *settings) {
    c->progress = NULL;
    c->options = (hr_options){.size = sizeof c->options, .gpus = c->gpus};
    if (settings == Py_None)
        return 0;
    int placement;
    PyObject *gpus, *progress;
    unsigned long long limit;
    if (!PyArg_ParseTuple(settings, "iO!KOp", &placement, &PyTuple_Type, &gpus, &limit, &progress,
                          &c->options.allow_tf32))
        return -1;
    if (PyTuple_Size(gpus) > HRI_MAX_GPUS)
        return HRPY_REFUSE("device names more than %d GPUs.", HRI_MAX_GPUS);
    c->options.placement = (hr_placement)placement;
    c->options.memory_limit = limit;
    c->options.gpu_count = (int32_t)PyTuple_Size(gpus);
    for (int i = 0; i < c->options.gpu_count; i++)
        c->gpus[i] = (int32_t)PyLong_AsLong(PyTuple_GetItem(gpus, i));
    c->progress = progress == Py_None ? NULL : progress;
    return PyErr_Occurred() ? -1 : 0;
}

/* Opens the next array, and returns what hrpy_array_open does. */
static int add(call *c, PyObject *object, unsigned flags) {
    hrpy_array *array = &c->arrays[c->count];
    int opened =
        hrpy_context_open(&c->context, array, object, c->operation->names[c->count], flags);
    if (opened == 0)
        hri_tensor_assign(&c->operands.tensors[c->count++], &array->tensor);
    return opened;
}

/* The exception that stopped the work is not handrail's, so what was written goes in a note. */
static void note_stop(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *note = PyUnicode_FromString(hr_last_error());
    PyErr_NormalizeException(&type, &value, &traceback);
    if (note && value)
        Py_XDECREF(PyObject_CallMethod(value, "add_note", "O", note));
    Py_XDECREF(note);
    PyErr_Restore(type, value, traceback);
}

static bool is_small(const call *c) {
    bool small =
        c->context.gpu == HRI_UNCHOSEN && c->options.placement != HR_PLACE_GPU && !c->progress;
    for (int i = 0; i < c->count && small; i++)
        small = hri_tensor_count(&c->arrays[i].tensor) <= SMALL_ELEMENTS;
    return small;
}

static int compute(call *c) {
    const bool is_large = !is_small(c);
    if (!is_large && hrpy_check_reports(HRI_UNCHOSEN, NULL, false) < 0)
        return -1;
    if (is_large) {
        if (hrpy_context_order(&c->context, false) < 0)
            return -1;
        c->options.stream = c->context.stream.handle;
        c->options.progress = report;
        c->options.progress_user = c;
        c->checked_at = now();
        hrpy_work_begin();
        c->thread = PyEval_SaveThread();
    }
    hr_status status = hri_operation_run(c->operation, &c->operands, c->parameters, &c->options);
    if (is_large) {
        hrpy_work_end();
        PyEval_RestoreThread(c->thread);
    }
    if (status == HR_ERROR_CANCELLED)
        note_stop();
    return hrpy_context_finish(&c->context, status, status != HR_ERROR_ARGUMENT);
}

static PyObject *end(call *c, PyObject *result) {
    hrpy_context_end(&c->context);
    return result;
}

/* The arguments of the three functions below, taken as they come, since parsing a tuple is slow. */
enum { OPERATION, PARAMETERS, DTYPE, SETTINGS, OUT, INPUTS };

static int read_parameters(call *c, PyObject *tuple) {
    for (int i = 0; i < c->operation->parameters; i++) {
        PyObject *number = PyTuple_GetItem(tuple, i);
        if (!number)
            return -1;
        if (PyFloat_CheckExact(number))
            c->parameters[i].real = PyFloat_AsDouble(number);
        else if ((c->parameters[i].integer = PyLong_AsLongLong(number)) == -1 && PyErr_Occurred())
            return -1;
    }
    return 0;
}

/* Reads all but `out`. It opens nothing, so `end` is due only after success. */
static int read_arguments(call *c, PyObject *const *arguments, Py_ssize_t count) {
    c->operation = count > INPUTS ? hri_operation_at(PyLong_AsLong(arguments[OPERATION])) : NULL;
    if (!c->operation || count != INPUTS + c->operation->inputs) {
        PyErr_SetString(PyExc_TypeError, "No operation has this number and so many inputs.");
        return -1;
    }
    c->dtype = NULL;
    if ((arguments[DTYPE] != Py_None && !PyArg_Parse(arguments[DTYPE], "s", &c->dtype)) ||
        read_parameters(c, arguments[PARAMETERS]) < 0)
        return -1;
    hrpy_context_begin(&c->context);
    c->count = 0;
    return read_settings(c, arguments[SETTINGS]);
}

static int add_inputs(call *c, PyObject *const *inputs, unsigned flags) {
    int opened = 0;
    for (int i = 0; i < c->operation->inputs && opened == 0; i++)
        opened = add(c, inputs[i], HRPY_MAY_COPY | flags);
    return opened;
}

static int describe(const call *c, hri_tensor *result) {
    hri_type wanted;
    if (!c->operation->describe)
        return HRPY_REFUSE("%s needs its outputs.", c->operation->name);
    if (c->dtype && !hri_type_from_name(c->dtype, &wanted))
        return HRPY_REFUSE("dtype is %s. Ask for bool, an integer, a float of 16 to 64 bits, "
                           "complex64 or complex128.",
                           c->dtype);
    return hrpy_check(c->operation->describe(c->operands.tensors, c->parameters,
                                             c->dtype ? &wanted : NULL, result));
}

static int add_given(call *c, PyObject *object) {
    const char *name = c->operation->names[c->count];
    if (!object || add(c, object, HRPY_WRITE) < 0)
        return -1;
    hri_type type = c->arrays[c->count - 1].tensor.type;
    if (!c->dtype || strcmp(c->dtype, hri_type_name(type)) == 0)
        return 0;
    return HRPY_REFUSE(
        "dtype is %s, but %s is %s. Leave dtype out: %s already selects the result's type.",
        c->dtype, name, hri_type_name(type), name);
}

/* `out` is the one output, a tuple of several, or None for new ones. */
static int add_outputs(call *c, PyObject *out) {
    int outputs = c->operation->outputs, result = 0;
    if (out != Py_None || !c->operation->describe) {
        for (int i = 0; i < outputs && result == 0; i++)
            result = add_given(c, outputs == 1 ? out : PyTuple_GetItem(out, i));
        return result;
    }
    hri_tensor like;
    if (describe(c, &like) < 0)
        return -1;
    for (int i = 0; i < outputs; i++, c->count++) {
        if (hrpy_context_allocate(&c->context, &c->arrays[c->count], &like) < 0)
            return -1;
        hri_tensor_assign(&c->operands.tensors[c->count], &c->arrays[c->count].tensor);
    }
    return 0;
}

static PyObject *new_outputs(call *c) {
    hrpy_array *outputs = &c->arrays[c->operation->inputs];
    if (c->operation->outputs == 1)
        return hrpy_context_result(&c->context, outputs);
    PyObject *results = PyTuple_New(c->operation->outputs);
    for (int i = 0; results && i < c->operation->outputs; i++) {
        PyObject *result = hrpy_context_result(&c->context, &outputs[i]);
        if (!result || PyTuple_SetItem(results, i, result) < 0)
            Py_CLEAR(results);
    }
    return results;
}

static PyObject *run_with(unsigned flags, PyObject *const *arguments, Py_ssize_t count) {
    call c;
    if (read_arguments(&c, arguments, count) < 0)
        return NULL;
    int opened = add_inputs(&c, &arguments[INPUTS], flags);
    if (opened > 0)
        return end(&c, Py_NewRef(Py_None));
    PyObject *out = arguments[OUT];
    if (opened < 0 || add_outputs(&c, out) < 0 || compute(&c) < 0)
        return end(&c, NULL);
    return end(&c, out == Py_None ? new_outputs(&c) : Py_NewRef(out));
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    return run_with(0, arguments, count);
}

/* Does nothing, and returns None, if a framework may be following an input. */
static PyObject *run_if_plain(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                              Py_ssize_t count) {
    return run_with(HRPY_ONLY_PLAIN, arguments, count);
}

/* The results' (shape, dtype name). */
static PyObject *result_of(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                           Py_ssize_t count) {
    call c;
    if (read_arguments(&c, arguments, count) < 0)
        return NULL;
    hri_tensor like;
    if (add_inputs(&c, &arguments[INPUTS], 0) < 0 || describe(&c, &like) < 0)
        return end(&c, NULL);
    return end(
        &c, Py_BuildValue("(Ns)", hrpy_tuple_of(like.rank, like.shape), hri_type_name(like.type)));
}

/* (array, name, stream): the array's framework and that stream each wait for the other. */
static PyObject *join_streams(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object;
    const char *name;
    call c;
    hrpy_context_begin(&c.context);
    c.context.stream = (hrpy_stream){.is_set = true, .gpu = HRI_UNCHOSEN};
    bool joined = PyArg_ParseTuple(arguments, "OsK", &object, &name, &c.context.stream.handle) &&
                  hrpy_context_open(&c.context, c.arrays, object, name, HRPY_READ) == 0 &&
                  hrpy_context_order(&c.context, false) == 0 &&
                  hrpy_context_finish(&c.context, HR_OK, true) == 0;
    return end(&c, joined ? Py_NewRef(Py_None) : NULL);
}

static PyObject *operation_number(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    for (int i = 0; text && hri_operation_at(i); i++)
        if (strcmp(hri_operation_at(i)->name, text) == 0)
            return PyLong_FromLong(i);
    return text ? PyErr_Format(PyExc_LookupError, "There is no operation %s.", text) : NULL;
}

static PyObject *release_workspace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_release_workspace();
    PyEval_RestoreThread(thread);
    return hrpy_check(status) < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef hrpy_operator_methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"run_if_plain", (PyCFunction)(void (*)(void))run_if_plain, METH_FASTCALL, NULL},
    {"result_of", (PyCFunction)(void (*)(void))result_of, METH_FASTCALL, NULL},
    {"join_streams", join_streams, METH_VARARGS, NULL},
    {"operation_number", operation_number, METH_O, NULL},
    {"release_workspace", release_workspace, METH_NOARGS, NULL},
    {0},
};
