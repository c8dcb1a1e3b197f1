/* _native.Binding: one C++ function of an extension. */
#include "ext/extension/extension.h"

#include <structmember.h>

#include "call/extension.h"
#include "ext/call/invoke.h"
#include "ext/fault/bounds.h"
#include "ext/fault/faults.h"
#include "fault/guard/stand_ins.h"

enum { USUAL_ARGUMENTS = 32 };

typedef struct binding {
    PyObject base;
    PyObject *attributes, *given; /* `given` owns what the rest points to */
    PyObject *names, *defaults;
    Py_ssize_t positional_only, positional; /* counts of parameters */
    PyObject *otherwise; /* for a call that it refuses; a Binding is the next overload */
    hr_ext_accepts *accepts;
    void *closure;
    int disguise;
    hri_signature signature;
    hri_host_function function;
} binding;

static PyObject *create(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static const hri_ctype nothing = {.alignment = 1};
    (void)keywords;
    binding *self = hrpy_instance_new(class);
    PyObject *program;
    if (!self)
        return NULL;
    self->given = Py_NewRef(arguments);
    self->signature = (hri_signature){.result = &nothing};
    self->function.trampoline = hri_extension_trampoline;
    if (!PyArg_ParseTuple(arguments, "sO!O!nnKKKOiO", &self->signature.name, &PyTuple_Type,
                          &self->names, &PyDict_Type, &self->defaults, &self->positional_only,
                          &self->positional, &self->accepts, &self->function.address,
                          &self->closure, &program, &self->disguise, &self->otherwise) ||
        hrpy_check(hri_stand_ins_watch(self->function.address, &self->function.library)) < 0)
        Py_CLEAR(self);
    else if (Py_IS_TYPE(program, hrpy_program_class))
        self->function.program = &((hrpy_program *)program)->program;
    return (PyObject *)self;
}

static void destroy(binding *self) {
    Py_XDECREF(self->attributes);
    Py_XDECREF(self->given);
    hrpy_instance_free(self);
}

/* A call's arguments, as the extension gets them. */
typedef struct values {
    hr_ext_value *items, usual[USUAL_ARGUMENTS];
    Py_ssize_t count;
} values;

/* `end` is due even if this fails. */
static int begin(hrpy_running *running, values *given, const binding *self, PyObject *arguments) {
    const Py_ssize_t count = PyTuple_Size(self->names);
    memset(running, 0, offsetof(hrpy_running, call));
    running->outer = hrpy_running_now;
    running->watcher = hrpy_watcher;
    hrpy_running_now = running;
    given->count = 0;
    if (hrpy_check(hri_call_begin(&running->call, &self->signature)) < 0)
        return -1;
    given->items = count <= USUAL_ARGUMENTS
                       ? given->usual
                       : hri_call_allocate(&running->call, (size_t)count * sizeof *given->items, 8);
    if (!given->items)
        return hrpy_check(HR_ERROR_HOST_MEMORY);
    for (Py_ssize_t i = 0; i < count; i++) {
        const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(self->names, i), NULL);
        PyObject *object = name ? PyTuple_GetItem(arguments, i) : NULL;
        if (!object || hrpy_value_from(object, name, &given->items[given->count++]) < 0)
            return -1;
    }
    return 0;
}

static void end(hrpy_running *running, values *given) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (Py_ssize_t i = 0; i < given->count; i++)
        hrpy_value_discard(&given->items[i]);
    hrpy_running_now = running->outer;
    hrpy_counted_end(running, running->call.fault_record >= 0);
    if (running->restore && running->call.fault_record >= 0)
        Py_XDECREF(PyObject_CallNoArgs(running->restore));
    hri_call_end(&running->call);
    Py_XDECREF(running->restore);
    Py_XDECREF(running->result);
    Py_XDECREF(running->error);
    Py_XDECREF(running->failure);
    if (type)
        PyErr_Restore(type, value, traceback);
}

/* On the GPU of the first tensor that is on one. */
static hr_status invoke(hrpy_running *running, const binding *self, const hr_ext_value *items) {
    hri_call *call = &running->call;
    const hri_program *program = self->function.program;
    for (hri_call_array *array = call->arrays; array; array = array->next)
        if (call->gpu == HRI_UNCHOSEN && array->gpu != HRI_HOST)
            call->gpu = array->gpu;
    call->stream = call->gpu == HRI_UNCHOSEN ? NULL : hrpy_current_stream(call->gpu);
    call->values = (void *[]){self->closure, (void *)items};
    call->rules = &hrpy_extension_rules;
    running->uses_default_stream = hri_may_use_default_stream(call, program);
    hrpy_choose_checks(call, false);
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hri_host_call(call, &self->function);
    PyEval_RestoreThread(thread);
    call->values = NULL;
    return status;
}

/* A launch that was refused comes before whatever the code made of it. A rehearsal leaves the
 * reports of earlier kernels to a real call. */
static PyObject *run(hrpy_running *running, const binding *self, const hr_ext_value *items) {
    const bool reports = !running->watcher || !hrpy_is_rehearsing;
    if (reports && hrpy_check_reports(HRI_UNCHOSEN, NULL, false) < 0)
        return NULL;
    hrpy_counted_outdate(NULL);
    const hr_status status = invoke(running, self, items);
    if (running->call.fault_record >= 0)
        hrpy_raise_fault(&running->call);
    if (status == HR_ERROR_CANCELLED && running->failure && !PyErr_Occurred()) /* Ctrl-C's own */
        PyErr_SetObject((PyObject *)Py_TYPE(running->failure), running->failure);
    if (reports && hrpy_check_reports(running->call.gpu, running->call.stream, true) < 0)
        return NULL;
    if (status == HR_OK && running->error) {
        PyErr_SetObject((PyObject *)Py_TYPE(running->error), running->error);
        return NULL;
    }
    if (hrpy_check(status) == 0 && hrpy_check_uses(running) == 0 && hrpy_warn(&running->call) == 0)
        return Py_NewRef(running->result ? running->result : Py_None);
    hrpy_name_error(&self->signature);
    return NULL;
}

/* One argument for each parameter. NULL, with no exception, if they do not fit. */
static PyObject *arrange(const binding *self, PyObject *arguments, PyObject *keywords) {
    const Py_ssize_t given = PyTuple_Size(arguments), count = PyTuple_Size(self->names);
    Py_ssize_t unused = keywords ? PyDict_Size(keywords) : 0;
    if (given > self->positional)
        return NULL;
    if (given == count)
        return unused ? NULL : Py_NewRef(arguments);
    PyObject *arranged = PyTuple_New(count);
    for (Py_ssize_t i = 0; arranged && i < count; i++) {
        PyObject *name = PyTuple_GetItem(self->names, i), *value = NULL;
        if (i < given)
            value = PyTuple_GetItem(arguments, i);
        else if (unused && i >= self->positional_only && (value = PyDict_GetItem(keywords, name)))
            unused--;
        else
            value = PyDict_GetItem(self->defaults, name);
        if (!value || PyTuple_SetItem(arranged, i, Py_NewRef(value)) < 0)
            Py_CLEAR(arranged);
    }
    if (unused)
        Py_CLEAR(arranged);
    return arranged;
}

static binding *next_overload(const binding *self) {
    return Py_IS_TYPE(self->otherwise, self->base.ob_type) ? (binding *)self->otherwise : NULL;
}

/* A call in search of its overload. */
typedef struct attempt {
    const binding *named_by; /* the overload that `arranged` was converted for, if any */
    PyObject *arranged;
    values given;
    hrpy_running running;
} attempt;

static void drop(attempt *self) {
    if (self->named_by) {
        end(&self->running, &self->given);
        Py_DECREF(self->arranged);
    }
    self->named_by = NULL;
}

static int convert_for(attempt *self, const binding *overload, PyObject *arranged) {
    drop(self);
    self->named_by = overload;
    self->arranged = Py_NewRef(arranged);
    return begin(&self->running, &self->given, overload, arranged);
}

/* 1 if the overload takes the arguments. Overloads share a conversion, except that the one that is
 * to run gives the tensors its own names. */
static int offer(attempt *self, const binding *overload, PyObject *arranged, bool convert) {
    if ((!self->named_by || self->arranged != arranged) &&
        convert_for(self, overload, arranged) < 0)
        return -1;
    if (overload->accepts && overload->accepts(self->given.items, convert) >= 0)
        return 0;
    return self->named_by != overload && convert_for(self, overload, arranged) < 0 ? -1 : 1;
}

/* Code that has its own way with CPU tensors keeps it. An assertion is not left to fail twice. */
static PyObject *run_chosen(attempt *self, binding *overload) {
    if (overload->disguise != HRPY_DISGUISE_ALWAYS) {
        PyObject *result = run(&self->running, overload, self->given.items);
        if (result || overload->disguise == HRPY_DISGUISE_NEVER ||
            !hrpy_may_try_disguise(&self->running))
            return result;
        if (self->running.call.fault_record >= 0)
            overload->disguise = HRPY_DISGUISE_ALWAYS;
        PyErr_Clear();
        PyObject *arranged = Py_NewRef(self->arranged);
        const int converted = convert_for(self, overload, arranged);
        Py_DECREF(arranged);
        if (converted < 0)
            return NULL;
    }
    self->running.is_disguised = true;
    hrpy_disguise(self->given.items, self->given.count);
    return run(&self->running, overload, self->given.items);
}

/* Among several overloads, a first round takes only exact types. */
static PyObject *choose_and_run(binding *self, PyObject *arguments, PyObject *keywords) {
    attempt tried;
    tried.named_by = NULL;
    binding *last = self;
    int taken = 0;
    for (int convert = !next_overload(self); convert <= 1 && !taken; convert++) {
        for (binding *each = self; each && !taken; each = next_overload(each)) {
            PyObject *arranged = arrange(last = each, arguments, keywords);
            taken = arranged ? offer(&tried, each, arranged, convert) : PyErr_Occurred() ? -1 : 0;
            Py_XDECREF(arranged);
        }
    }
    PyObject *result = taken > 0 ? run_chosen(&tried, last) : NULL;
    drop(&tried);
    return taken ? result : PyObject_Call(last->otherwise, arguments, keywords);
}

/* A tracer must be asked first, since the code would run on its real tensors and leave no trace. */
static PyObject *offer_or_run(binding *self, PyObject *arguments, PyObject *keywords) {
    const int suspect =
        hrpy_watcher ? 0 : hrpy_check_untraced(hrpy_pytorch.framework, "", HRPY_ONLY_PLAIN);
    if (suspect) {
        PyObject *result = suspect < 0
                               ? NULL
                               : PyObject_CallMethod((PyObject *)self, "_if_recorded", "OO",
                                                     arguments, keywords ? keywords : Py_None);
        if (result != Py_NotImplemented)
            return result;
        Py_DECREF(result);
    }
    return choose_and_run(self, arguments, keywords);
}

/* Between two graphs, torch.compile would compile each Python function that serves the code. */
static PyObject *call(binding *self, PyObject *arguments, PyObject *keywords) {
    PyObject *set = hrpy_pytorch.set_frame_compiler;
    PyObject *compiler = PyObject_CallFunctionObjArgs(set, Py_None, NULL);
    if (!compiler)
        return NULL;
    PyObject *result = offer_or_run(self, arguments, keywords);
    if (compiler != Py_None) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyObject_CallFunctionObjArgs(set, compiler, NULL));
        PyErr_Restore(type, value, traceback);
    }
    Py_DECREF(compiler);
    return result;
}

/* (arguments, convert) -> the position of the first that it refuses, or -1 */
static PyObject *refuses(PyObject *object, PyObject *arguments) {
    const binding *self = (binding *)object;
    PyObject *offered, *result = NULL;
    int convert;
    if (!PyArg_ParseTuple(arguments, "O!p", &PyTuple_Type, &offered, &convert))
        return NULL;
    hrpy_running running;
    values given;
    if (begin(&running, &given, self, offered) == 0)
        result = PyLong_FromLong(self->accepts ? self->accepts(given.items, convert) : -1);
    end(&running, &given);
    return result;
}

static PyMethodDef methods[] = {{"refuses", refuses, METH_VARARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"__dictoffset__", T_PYSSIZET, offsetof(binding, attributes), READONLY, NULL}, {0}};

static PyGetSetDef properties[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL}, {0}};

static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, destroy},
                              {Py_tp_call, call},
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {Py_tp_getset, properties},
                              {0}};

PyType_Spec hrpy_binding_spec = {"handrail._native.Binding", sizeof(binding), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
