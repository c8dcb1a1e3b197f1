/* What an extension calls. It runs without the GIL, so each of these takes it. */
#include "ext/extension/extension.h"

#include <stdio.h>

#include "call/extension.h"
#include "ext/attributes.h"

/* An Operation of handrail._call.extensions.operations. It is never freed. */
typedef struct operation {
    PyObject *whole, *function, *keywords, *bookmark;
    const char *label;
    bool is_aten, is_factory, keeps_strides, reshapes, writes, is_python, is_for_cpu;
} operation;

static const operation *resolve(const char *name, bool for_cpu) {
    PyObject *found = PyObject_CallFunction(
        for_cpu ? hrpy_pytorch.resolve_for_cpu : hrpy_pytorch.resolve, "s", name);
    operation *self = found ? PyMem_Malloc(sizeof *self) : NULL;
    if (!self) {
        Py_XDECREF(found);
        return found ? (operation *)PyErr_NoMemory() : NULL;
    }
    *self = (operation){.whole = found,
                        .function = hrpy_get(found, "function"),
                        .keywords = hrpy_get(found, "keywords"),
                        .bookmark = hrpy_get(found, "bookmark"),
                        .label = hrpy_get_text(found, "label"),
                        .is_aten = hrpy_get_integer(found, "is_aten"),
                        .is_factory = hrpy_get_integer(found, "is_factory"),
                        .keeps_strides = hrpy_get_integer(found, "keeps_strides"),
                        .reshapes = hrpy_get_integer(found, "reshapes"),
                        .writes = hrpy_get_integer(found, "writes"),
                        .is_python = hrpy_get_integer(found, "is_python"),
                        .is_for_cpu = hrpy_get_integer(found, "is_for_cpu")};
    return PyErr_Occurred() ? NULL : self;
}

/* A keyword of None is left out, since that is its default. */
static PyObject *apply(const operation *self, const hr_ext_value *values, int count) {
    const Py_ssize_t positional = count - PyTuple_Size(self->keywords);
    PyObject *arguments =
        hrpy_value_object(&(hr_ext_value){HR_EXT_TUPLE, positional, .items = values});
    PyObject *keywords = NULL;
    for (Py_ssize_t i = positional; i < count && !PyErr_Occurred(); i++) {
        PyObject *value = values[i].tag == HR_EXT_NONE ? NULL : hrpy_value_object(&values[i]);
        if (value && (keywords || (keywords = PyDict_New())))
            PyDict_SetItem(keywords, PyTuple_GetItem(self->keywords, i - positional), value);
        Py_XDECREF(value);
    }
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_Call(self->function, arguments, keywords);
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
    return result;
}

static char *append(char *at, const char *text, size_t most) {
    return mempcpy(at, text, strnlen(text, most));
}

/* Messages call a result such as "x.contiguous()". Its strides are the code's own choice, unless
 * they were only copied from another tensor. */
static int take_result(const operation *self, PyObject *object, const hr_ext_value *values,
                       int count, hr_ext_value *result) {
    const hrpy_counted *first = NULL;
    bool has_format = false;
    for (int i = count - 1; i >= 0; i--) {
        has_format |=
            values[i].tag == HR_EXT_MEMORY_FORMAT && values[i].integer != 1; /* Preserve */
        if (values[i].tag != HR_EXT_TENSOR || !values[i].handle)
            continue;
        first = (const hrpy_counted *)values[i].handle;
        if (first->object == object) {
            values[i].handle->uses |= has_format ? HR_EXT_SAW_STRIDES : 0;
            __atomic_add_fetch(&values[i].handle->references, 1, __ATOMIC_RELAXED);
            *result = values[i];
            return 0;
        }
    }
    char name[64], *at = first ? append(append(name, first->name, 36), ".", 1) : name;
    *append(append(at, self->label, 24), "()", 2) = '\0';
    const hri_call_array *const *last =
        hrpy_running_now ? (const hri_call_array *const *)hrpy_running_now->call.last_array : NULL;
    if (hrpy_value_from(object, name, result) < 0)
        return -1;
    /* What Python code hands over is like an argument. */
    if (self->is_for_cpu && (self->is_python ? hrpy_running_now && hrpy_running_now->is_disguised
                                             : hrpy_result_is_disguised(values, count)))
        hrpy_disguise(result, 1);
    const bool chosen = !self->keeps_strides || has_format ||
                        (first ? first->shown.uses & HR_EXT_SAW_STRIDES : self->is_aten);
    for (const hri_call_array *array = last ? *last : NULL; array; array = array->next) {
        hrpy_counted_at(array)->shown.uses = chosen ? HR_EXT_SAW_STRIDES : 0;
        hrpy_counted_at(array)->is_blank = self->is_factory || (first && first->is_blank);
    }
    return 0;
}

static int64_t error_class(void) {
    Py_ssize_t at = PyTuple_Size(hrpy_pytorch.error_classes) - 1;
    while (at > 0 && !PyErr_ExceptionMatches(PyTuple_GetItem(hrpy_pytorch.error_classes, at)))
        at--;
    return at;
}

/* Clears the exception, and keeps it for the running call. */
static const char *take_failure(void) {
    static _Thread_local char message[1024];
    PyObject *value = hrpy_take_exception();
    PyObject *text = PyObject_Str(value);
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(message, sizeof message, "%s", bytes ? bytes : "An operation failed.");
    PyErr_Clear();
    Py_XDECREF(text);
    PyObject *dropped = hrpy_running_now ? hrpy_running_now->failure : value;
    if (hrpy_running_now)
        hrpy_running_now->failure = value;
    Py_XDECREF(dropped);
    return message;
}

/* Code that copies or fills on the default stream expects PyTorch's operations to be there too. */
static int order_streams(const operation *self, bool before) {
    const hrpy_running *running = hrpy_running_now;
    if (!self->is_aten || !running || !running->uses_default_stream || running->call.gpu < 0)
        return 0;
    const int gpu = running->call.gpu;
    return hrpy_check(hri_extension_order(gpu, hrpy_current_stream(gpu), !before));
}

/* A guard's destructor does not run if the call is abandoned. */
static int bookmark(const operation *self) {
    hrpy_running *running = hrpy_running_now;
    if (!self->bookmark || !running || running->restore)
        return 0;
    running->restore = PyObject_CallNoArgs(self->bookmark);
    return running->restore ? 0 : -1;
}

static bool has_subclass(const hr_ext_value *values, int64_t count) {
    for (const hr_ext_value *each = values; each < values + count; each++) {
        if (each->tag == HR_EXT_TENSOR && each->handle && each->handle->is_tensor &&
            hrpy_is_subclass(((const hrpy_counted *)each->handle)->object))
            return true;
        if ((each->tag == HR_EXT_LIST || each->tag == HR_EXT_TUPLE) &&
            has_subclass(each->items, each->count))
            return true;
    }
    return false;
}

static PyObject *apply_as_cpp(const operation *self, const hr_ext_value *values, int count) {
    PyObject *undo = NULL;
    if ((self->writes || !self->is_aten) && hrpy_watch_operation(self->whole, values, count) < 0)
        return NULL;
    if (!self->is_python && hrpy_overrides_off(has_subclass(values, count), &undo) < 0)
        return NULL;
    if (self->writes && hrpy_running_now)
        hrpy_running_now->may_have_written = true;
    PyObject *result = apply(self, values, count);
    if (result && self->is_for_cpu)
        result = hrpy_copy_if_moved(result, values, count);
    hrpy_overrides_on(undo);
    return result;
}

static const char *call(void **site, const char *name, bool for_cpu, const hr_ext_value *arguments,
                        int count, hr_ext_value *result) {
    *result = (hr_ext_value){.tag = HR_EXT_NONE};
    if (!Py_IsInitialized())
        return "Python has ended.";
    PyGILState_STATE state = PyGILState_Ensure();
    const bool is_interrupted = PyErr_Occurred(); /* during a kernel on the CPU */
    if (!*site && !is_interrupted)
        *site = (void *)resolve(name, for_cpu);
    const operation *self = is_interrupted ? NULL : *site;
    PyObject *object = self && bookmark(self) == 0 && order_streams(self, true) == 0
                           ? apply_as_cpp(self, arguments, count)
                           : NULL;
    const bool done = object && order_streams(self, false) == 0 &&
                      (!self->reshapes || hrpy_counted_outdate(hrpy_running_now) == 0) &&
                      take_result(self, object, arguments, count, result) == 0;
    const char *message = NULL;
    if (!done) {
        const int64_t class = error_class();
        message = take_failure();
        hrpy_value_discard(result);
        result->integer = class;
    }
    Py_XDECREF(object);
    PyGILState_Release(state);
    return message;
}

static void keep_failure(hrpy_running *running) {
    take_failure();
    running->error = Py_XNewRef(running->failure);
}

static void give(const hr_ext_value *result) {
    hrpy_running *running = hrpy_running_now;
    if (result->tag == HR_EXT_NONE || running->error)
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    if (!(running->result = hrpy_value_object(result)))
        keep_failure(running);
    PyGILState_Release(state);
}

/* The code may throw an earlier failure again, or one from another thread. */
static bool begins_with(PyObject *failure, const char *message) {
    PyObject *text = PyObject_Str(failure);
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    const bool found = !bytes || strncmp(bytes, message, strlen(message)) == 0;
    PyErr_Clear();
    Py_XDECREF(text);
    return found;
}

static void raise_error(const char *type, const char *message) {
    hrpy_running *running = hrpy_running_now;
    if (running->error) /* its watcher's */
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    if (!type && running->failure && begins_with(running->failure, message)) {
        running->error = Py_NewRef(running->failure);
    } else {
        PyObject *class = hrpy_import("builtins", type ? type : "RuntimeError");
        if (class)
            PyErr_Format(class, "%s", message);
        Py_XDECREF(class);
        keep_failure(running);
    }
    PyGILState_Release(state);
}

static PyObject *prepare(PyObject *module, PyObject *given) {
    static const hr_ext_host host = {
        call, hrpy_value_discard, hrpy_counted_release, hrpy_counted_refresh,
        give, raise_error,        hrpy_current_stream};
    (void)module;
    PyObject *sample = hrpy_get(given, "sample");
    hrpy_torch found = {.tensor_type = (PyTypeObject *)hrpy_get(given, "tensor_type"),
                        .parameter_type = (PyTypeObject *)hrpy_get(given, "parameter_type"),
                        .error_classes = hrpy_get(given, "error_classes"),
                        .has_function_mode = hrpy_get(given, "has_function_mode"),
                        .without_overrides = hrpy_get(given, "without_overrides"),
                        .set_frame_compiler = hrpy_get(given, "set_frame_compiler"),
                        .libraries = hrpy_get(given, "libraries"),
                        .constants = hrpy_get(given, "constants"),
                        .describe = hrpy_get(given, "describe"),
                        .simplify = hrpy_get(given, "simplify"),
                        .resolve = hrpy_get(given, "resolve"),
                        .resolve_for_cpu = hrpy_get(given, "resolve_for_cpu"),
                        .current_stream = hrpy_get(given, "current_stream")};
    if (PyErr_Occurred() || !(found.framework = hrpy_framework_of(sample, "a tensor")))
        return NULL;
    Py_INCREF(given);
    hrpy_pytorch = found;
    hri_extension_host = &host;
    Py_RETURN_NONE;
}

PyMethodDef hrpy_extension_methods[] = {{"prepare_extensions", prepare, METH_O, NULL}, {0}};
