/* _native.Function: overloads, with launch options. Setting an option gives a copy. */
#include "ext/call/plan.h"

#include <structmember.h>

#include "call/launch.h"

typedef struct function {
    PyObject base;
    PyObject *overloads; /* a handrail._call.overloads.Overloads, which owns the next three */
    PyObject *only, *chosen, *latest;
    PyObject *stream; /* keeps options.stream alive, or is NULL */
    hrpy_options options;
} function;

static function *copy(function *self) {
    function *other = hrpy_instance_new(Py_TYPE((PyObject *)self));
    if (other) {
        other->overloads = Py_NewRef(self->overloads);
        other->only = self->only;
        other->chosen = self->chosen;
        other->latest = self->latest;
        other->stream = Py_XNewRef(self->stream);
        other->options = self->options;
    }
    return other;
}

/* Takes the reference, and gives it back if `result` is not a failure. */
static PyObject *keep_unless_failed(function *self, int result) {
    if (result < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* What C has refused may be a tracer's. Gives what `name` of handrail._call.tracing makes of it, or
 * else NULL, with the refusal still set. */
static PyObject *offer_to_tracers(const char *name, void *self, PyObject *arguments,
                                  PyObject *keywords) {
    if (!PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_ARGUMENT]))
        return NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *offer = hrpy_import("handrail._call.tracing", "offer");
    PyObject *result = offer ? PyObject_CallFunction(offer, "OsOO", self, name, arguments,
                                                     keywords ? keywords : Py_None)
                             : NULL;
    Py_XDECREF(offer);
    if (result == Py_NotImplemented) {
        Py_DECREF(result);
        PyErr_Restore(type, value, traceback);
        return NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return result;
}

static PyObject *create(PyTypeObject *class, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *overloads;
    function *self = PyArg_ParseTuple(arguments, "O", &overloads) ? hrpy_instance_new(class) : NULL;
    if (!self)
        return NULL;
    self->overloads = Py_NewRef(overloads);
    self->only = hrpy_get(overloads, "only");
    self->chosen = hrpy_get(overloads, "chosen");
    self->latest = hrpy_get(overloads, "latest");
    return keep_unless_failed(self, self->chosen && self->latest ? 0 : -1);
}

/* The same options on other overloads. */
static PyObject *with(PyObject *object, PyObject *arguments) {
    function *other = (function *)create(Py_TYPE(object), arguments, NULL);
    if (other) {
        other->stream = Py_XNewRef(((function *)object)->stream);
        other->options = ((function *)object)->options;
    }
    return (PyObject *)other;
}

static void destroy(function *self) {
    Py_DECREF(self->overloads);
    Py_XDECREF(self->stream);
    hrpy_instance_free(self);
}

/* To read one of PyTorch's would fix its value in the trace. */
static bool is_symbolic(PyObject *object) {
    return !PyLong_CheckExact(object) && PyObject_HasAttrString(object, "__sym_float__");
}

static bool read_count(PyObject *object, int64_t *count) {
    *count = PyBool_Check(object) || is_symbolic(object) ? -1 : PyNumber_AsSsize_t(object, NULL);
    if (*count < 0)
        PyErr_Clear();
    return *count >= 0;
}

/* Reads an integer, or a sequence of up to three, and returns how many there were. */
static int read_axes(PyObject *object, const char *name, int64_t axes[3]) {
    axes[0] = axes[1] = axes[2] = 1;
    bool is_sequence = PyTuple_Check(object) || PyList_Check(object);
    Py_ssize_t rank = is_sequence ? PySequence_Size(object) : 1;
    bool valid = rank <= 3;
    for (Py_ssize_t axis = 0; valid && axis < rank; axis++) {
        PyObject *item = is_sequence ? PySequence_GetItem(object, axis) : Py_NewRef(object);
        if (!item)
            return -1;
        valid = read_count(item, &axes[axis]);
        Py_DECREF(item);
    }
    if (valid)
        return (int)rank;
    if (PyObject_HasAttrString(object, "__dlpack__"))
        return HRPY_REFUSE("%s is an array. To cover it with threads, use over(x.shape).", name);
    return HRPY_REFUSE("%s is %.80R. Pass an integer that is not negative, or a tuple of up to "
                       "three. To divide and round up, use (n + block - 1) // block.",
                       name, object);
}

static int set_grid(hrpy_options *options, PyObject *grid) {
    options->has_grid = true;
    options->geometry.grid_counts_threads = false;
    return read_axes(grid, "grid", options->geometry.grid);
}

static int set_block(hrpy_options *options, PyObject *block) {
    options->has_block = true;
    options->geometry.block_is_default = false;
    return read_axes(block, "block", options->geometry.block);
}

static PyObject *subscript(function *self, PyObject *index) {
    if (!PyTuple_Check(index) || PyTuple_Size(index) != 2) {
        (void)HRPY_REFUSE("A launch takes [grid, block]. Shared memory and a stream go through "
                          "configure(grid=..., block=..., shared=..., stream=...).");
        return NULL;
    }
    function *other = copy(self);
    if (!other)
        return NULL;
    bool failed = set_grid(&other->options, PyTuple_GetItem(index, 0)) < 0 ||
                  set_block(&other->options, PyTuple_GetItem(index, 1)) < 0;
    PyObject *made = keep_unless_failed(other, -failed);
    return made ? made : offer_to_tracers("configure", self, index, NULL);
}

static int set_extent(hrpy_options *options, PyObject *shape, PyObject *block) {
    int64_t lengths[3];
    int rank = read_axes(shape, "shape", lengths);
    if (rank < 0)
        return -1;
    for (int axis = 0; axis < 3; axis++)
        options->geometry.grid[axis] = axis < rank ? lengths[rank - 1 - axis] : 1;
    options->has_grid = options->geometry.grid_counts_threads = true;
    if (block != Py_None)
        return set_block(options, block);
    if (!options->has_block || options->geometry.block_is_default)
        hri_geometry_default_block(&options->geometry, rank);
    options->has_block = true;
    return 0;
}

static PyObject *over(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"shape", "block", NULL};
    PyObject *shape, *block = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:over", names, &shape, &block))
        return NULL;
    function *other = copy((function *)self);
    PyObject *made =
        other ? keep_unless_failed(other, set_extent(&other->options, shape, block)) : NULL;
    return made ? made : offer_to_tracers("over", self, arguments, keywords);
}

static int set_stream(function *self, PyObject *stream) {
    Py_XDECREF(self->stream);
    self->stream = Py_NewRef(stream);
    self->options.stream.is_set = false;
    self->options.stream_cell = Py_IS_TYPE(stream, hrpy_cell_class) ? (hrpy_cell *)stream : NULL;
    return stream == Py_None ? 0 : hrpy_read_stream(stream, "stream", &self->options.stream);
}

static int set_shared(hrpy_options *options, PyObject *shared) {
    if (read_count(shared, &options->geometry.shared))
        return 0;
    return HRPY_REFUSE("shared is %.80R. Pass a number of bytes.", shared);
}

static int set_cluster(hrpy_options *options, PyObject *cluster) {
    int64_t *axes = options->geometry.cluster;
    return read_axes(cluster, "cluster", axes) < 0 ? -1
                                                   : hrpy_check(hri_geometry_check_cluster(axes));
}

static int set_cooperative(hrpy_options *options, PyObject *wanted) {
    options->geometry.is_cooperative = wanted == Py_True;
    return PyBool_Check(wanted) ? 0
                                : HRPY_REFUSE("cooperative is %.80R. Pass True or False.", wanted);
}

static int set_guard(hrpy_options *options, PyObject *guard) {
    options->has_guard = true;
    options->guard = guard == Py_True;
    return PyBool_Check(guard) ? 0 : HRPY_REFUSE("guard is %.80R. Pass True or False.", guard);
}

static const char *const bounds_words[] = {[HRI_CHECK_ALL] = "all", "writes", "off"};

static int set_bounds(hrpy_options *options, PyObject *bounds) {
    for (int mode = HRI_CHECK_ALL; mode <= HRI_CHECK_NONE && PyUnicode_Check(bounds); mode++) {
        options->bounds = (hri_bounds_mode)mode;
        if (PyUnicode_CompareWithASCIIString(bounds, bounds_words[mode]) == 0)
            return 0;
    }
    return HRPY_REFUSE("bounds is %.80R. Use \"all\", \"writes\" or \"off\".", bounds);
}

static PyObject *configure(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"grid",  "block",  "shared",  "stream",      "check",
                            "guard", "bounds", "cluster", "cooperative", NULL};
    PyObject *grid = Py_None, *block = Py_None, *shared = NULL, *stream = NULL, *guard = Py_None,
             *bounds = Py_None, *cluster = Py_None, *cooperative = Py_None;
    int check = !((function *)self)->options.ignores_status;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OOOO$pOOOO:configure", names, &grid,
                                     &block, &shared, &stream, &check, &guard, &bounds, &cluster,
                                     &cooperative))
        return NULL;
    function *other = copy((function *)self);
    if (!other)
        return NULL;
    other->options.ignores_status = !check;
    bool failed = (grid != Py_None && set_grid(&other->options, grid) < 0) ||
                  (block != Py_None && set_block(&other->options, block) < 0) ||
                  (shared && set_shared(&other->options, shared) < 0) ||
                  (stream && set_stream(other, stream) < 0) ||
                  (guard != Py_None && set_guard(&other->options, guard) < 0) ||
                  (bounds != Py_None && set_bounds(&other->options, bounds) < 0) ||
                  (cluster != Py_None && set_cluster(&other->options, cluster) < 0) ||
                  (cooperative != Py_None && set_cooperative(&other->options, cooperative) < 0);
    PyObject *made = keep_unless_failed(other, -failed);
    return made ? made : offer_to_tracers("configure", self, arguments, keywords);
}

static bool is_launched(const function *self) {
    return self->options.has_grid || self->options.has_block;
}

/* The result lasts as long as self->overloads, and so is borrowed. */
static PyObject *choose(function *self, PyObject *key, PyObject *arguments, PyObject *keywords) {
    PyObject *overload = PyObject_CallMethod(self->overloads, "choose", "ONOO", key,
                                             PyBool_FromLong(is_launched(self)), arguments,
                                             keywords ? keywords : Py_None);
    Py_XDECREF(overload);
    return overload;
}

static PyObject *axes_or_none(const int64_t axes[3], bool is_set) {
    return is_set ? Py_BuildValue("LLL", (long long)axes[0], (long long)axes[1], (long long)axes[2])
                  : Py_NewRef(Py_None);
}

/* A shape for `over` that gives this grid and this default block, or None. */
static PyObject *shape_of(const hri_geometry *geometry) {
    const long long x = geometry->grid[0], y = geometry->grid[1], z = geometry->grid[2];
    if (!geometry->block_is_default && !geometry->grid_counts_threads)
        return Py_NewRef(Py_None);
    if (!geometry->block_is_default || geometry->block[2] > 1)
        return Py_BuildValue("LLL", z, y, x);
    return geometry->block[1] > 1 ? Py_BuildValue("LL", y, x) : Py_BuildValue("(L)", x);
}

/* What sets these options again: the argument of `over`, and then the keywords of `configure`. */
static PyObject *settings(PyObject *object, PyObject *Py_UNUSED(unused)) {
    const function *self = (function *)object;
    const hrpy_options *options = &self->options;
    const hri_geometry *geometry = &options->geometry;
    PyObject *guard = options->guard ? Py_True : Py_False;
    return Py_BuildValue(
        "{sN sN sN sL sO sO sO sz sN sO}", "over", shape_of(geometry), "grid",
        axes_or_none(geometry->grid, options->has_grid && !geometry->grid_counts_threads), "block",
        axes_or_none(geometry->block, options->has_block && !geometry->block_is_default), "shared",
        (long long)geometry->shared, "stream", self->stream ? self->stream : Py_None, "check",
        options->ignores_status ? Py_False : Py_True, "guard", options->has_guard ? guard : Py_None,
        "bounds", bounds_words[options->bounds], "cluster",
        axes_or_none(geometry->cluster, geometry->cluster[0] > 0), "cooperative",
        geometry->is_cooperative ? Py_True : Py_None);
}

/* Gives the call's key, and sets what was chosen for that, or NULL. */
static PyObject *look_up(function *self, PyObject *arguments, PyObject *keywords,
                         PyObject **overload) {
    /* Making the key may run Python, and so let another thread replace this pair. */
    PyObject *pair = Py_NewRef(PyList_GetItem(self->latest, 0));
    PyObject *usual = pair == Py_None ? NULL : PyTuple_GetItem(pair, 0);
    PyObject *key = hrpy_choice_key(is_launched(self), arguments, keywords, usual);
    if (key && key == usual) {
        *overload = PyTuple_GetItem(pair, 1);
    } else if (key && (*overload = PyDict_GetItemWithError(self->chosen, key))) {
        PyObject *latest = PyTuple_Pack(2, key, *overload);
        if (!latest || PyList_SetItem(self->latest, 0, latest) < 0)
            Py_CLEAR(key);
    }
    Py_DECREF(pair);
    return key;
}

/* Tries the overload that such arguments prefer, and leaves the rest to Overloads.choose. */
static PyObject *dispatch(function *self, PyObject *arguments, PyObject *keywords,
                          PyObject **overload) {
    const hrpy_options *options = &self->options;
    bool accepted = false;
    if ((*overload = self->only))
        return hrpy_invoke(self->only, options, arguments, keywords, &accepted);
    PyObject *key = look_up(self, arguments, keywords, overload);
    if (!key)
        return NULL;
    PyObject *result =
        *overload ? hrpy_invoke(*overload, options, arguments, keywords, &accepted) : NULL;
    if (!accepted &&
        (!PyErr_Occurred() || PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_ARGUMENT]))) {
        PyErr_Clear();
        *overload = choose(self, key, arguments, keywords);
        result = *overload ? hrpy_invoke(*overload, options, arguments, keywords, &accepted) : NULL;
    }
    Py_DECREF(key);
    return result;
}

/* (program, symbol) -> (static shared bytes, occupancy or None), for this block on the current GPU
 */
static PyObject *occupancy(PyObject *self, PyObject *arguments) {
    const hrpy_options *options = &((function *)self)->options;
    hrpy_program *program;
    const char *symbol;
    if (!PyArg_ParseTuple(arguments, "O!s", hrpy_program_class, &program, &symbol))
        return NULL;
    hri_user_kernel *kernel = hri_program_find(&program->program, symbol);
    hri_geometry geometry = options->geometry;
    if (!options->has_block)
        hri_geometry_default_block(&geometry, 1);
    int shared;
    double share;
    if (hrpy_check(
            hri_occupancy(hri_kernel_with(kernel, options->bounds), geometry, &shared, &share)) < 0)
        return NULL;
    return share < 0 ? Py_BuildValue("(iO)", shared, Py_None)
                     : Py_BuildValue("(id)", shared, share);
}

/* One that is inside a list or a struct is found only once it has been refused. */
static bool has_output(PyObject *arguments, PyObject *keywords) {
    for (Py_ssize_t i = Py_SIZE(arguments); i > 0; i--)
        if (Py_IS_TYPE(PyTuple_GetItem(arguments, i - 1), hrpy_output_class))
            return true;
    PyObject *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, NULL, &value);)
        if (Py_IS_TYPE(value, hrpy_output_class))
            return true;
    return false;
}

static PyObject *call_with_outputs(function *self, PyObject *arguments, PyObject *keywords) {
    static PyObject *in_python;
    if (!in_python && !(in_python = hrpy_import("handrail._call.outputs", "call")))
        return NULL;
    return PyObject_CallFunctionObjArgs(in_python, self, arguments, keywords, NULL);
}

static PyObject *call(function *self, PyObject *arguments, PyObject *keywords) {
    PyObject *overload, *result = has_output(arguments, keywords)
                                      ? call_with_outputs(self, arguments, keywords)
                                      : dispatch(self, arguments, keywords, &overload);
    return result ? result : offer_to_tracers("__call__", self, arguments, keywords);
}

/* A call that takes no hr.output and no tracer. Gives (result,), or () if the function is void. */
static PyObject *run(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *overload, *result = dispatch((function *)self, arguments, keywords, &overload);
    if (!result)
        return NULL;
    const bool is_void = ((hrpy_overload *)overload)->signature.result->kind == HRI_KIND_VOID;
    PyObject *results = is_void ? PyTuple_New(0) : PyTuple_Pack(1, result);
    Py_DECREF(result);
    return results;
}

static PyObject *rehearse(PyObject *object, PyObject *arguments, PyObject *keywords) {
    function *self = (function *)object;
    PyObject *overload = self->only;
    if (!overload) {
        PyObject *key = hrpy_choice_key(is_launched(self), arguments, keywords, NULL);
        overload = key ? choose(self, key, arguments, keywords) : NULL;
        Py_XDECREF(key);
    }
    return overload ? hrpy_plan_new(overload, &self->options, arguments, keywords) : NULL;
}

static PyMethodDef methods[] = {
    {"over", (PyCFunction)(void (*)(void))over, METH_VARARGS | METH_KEYWORDS,
     "over($self, shape, block=None)\n--\n\n"
     "A launch with a thread for each element of `shape`, whose last axis is x.\n\n"
     "The grid is rounded up, so the kernel must test its bounds. `block` is in CUDA's order\n"
     "(x, y, z), and defaults to 256, (32, 8) or (32, 4, 2)."},
    {"configure", (PyCFunction)(void (*)(void))configure, METH_VARARGS | METH_KEYWORDS,
     "configure($self, grid=None, block=None, shared=0, stream=None, *, check=True, guard=None, "
     "bounds=None, cluster=None, cooperative=None)\n"
     "--\n\n"
     "A copy with these options set. `shared` is in bytes, and a stream of None is the current "
     "one.\n\nWith check=False, a bound function returns a failing status instead of raising.\n"
     "`guard` says whether checked mode puts guard zones around the arrays. By default it does,\n"
     "except for a bound function. `bounds` is as for hr.load; its first use builds the kernels\n"
     "again. `cluster` is in blocks. A kernel with a barrier for the whole grid is launched\n"
     "cooperatively by itself, and cooperative=True asks that for any other."},
    {"_occupancy", occupancy, METH_VARARGS, NULL},
    {"_settings", settings, METH_NOARGS, NULL},
    {"_with", with, METH_VARARGS, NULL},
    {"_run", (PyCFunction)(void (*)(void))run, METH_VARARGS | METH_KEYWORDS, NULL},
    {"_rehearse", (PyCFunction)(void (*)(void))rehearse, METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_overloads", T_OBJECT, offsetof(function, overloads), READONLY, NULL},
    {"_bounds", T_INT, offsetof(function, options.bounds), READONLY, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, destroy},
                              {Py_tp_call, call},
                              {Py_mp_subscript, subscript},
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec hrpy_function_spec = {"handrail._native.Function", sizeof(function), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
