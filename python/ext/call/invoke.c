#include "ext/call/invoke.h"

#include "call/arrays.h"
#include "call/launch.h"
#include "core/number.h"
#include "cuda/driver.h"
#include "ext/call/callbacks.h"
#include "ext/call/handles.h"
#include "ext/call/pointees.h"
#include "ext/fault/faults.h"

static int check_keywords(const hri_signature *signature, Py_ssize_t positional,
                          PyObject *keywords) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(keywords, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name)
            return -1;
        size_t i = 0;
        while (i < signature->count && strcmp(signature->parameters[i].name, name) != 0)
            i++;
        if (i == signature->count)
            return HRPY_REFUSE("There is no parameter %s. Keywords name parameters; options such "
                               "as stream go through configure().",
                               name);
        if ((Py_ssize_t)i < positional)
            return HRPY_REFUSE("%s is given both by position and by name. Give it once.", name);
    }
    return 0;
}

static int check_count(const hri_signature *signature, PyObject *arguments, PyObject *keywords) {
    Py_ssize_t positional = PyTuple_Size(arguments), count = (Py_ssize_t)signature->count;
    if (keywords && check_keywords(signature, positional, keywords) < 0)
        return -1;
    Py_ssize_t given = positional + (keywords ? PyDict_Size(keywords) : 0);
    if (given > count)
        return HRPY_REFUSE("It takes %zd arguments, and got %zd.", count, given);
    for (Py_ssize_t i = positional; given < count && i < count; i++)
        if (!signature->parameters[i].omitted &&
            (!keywords || !PyDict_GetItemString(keywords, signature->parameters[i].name)))
            return HRPY_REFUSE("It takes %zd arguments, and got %zd: %s is missing.", count, given,
                               signature->parameters[i].name);
    return 0;
}

/* A cell of the header's own void ** has no other type to compare. */
static const hri_ctype *type_for(const hri_call *call, const hri_parameter *parameter,
                                 PyObject *object) {
    if (!parameter->rule.is_typed ||
        (Py_IS_TYPE(object, hrpy_cell_class) && parameter->type->target->has_pointers &&
         hrpy_same_type(((hrpy_cell *)object)->type, parameter->type)))
        return parameter->type;
    return hri_call_chosen_type(call, parameter);
}

/* Either those whose type other arguments choose, or the rest. */
static int convert_some(hrpy_call *call, PyObject *arguments, PyObject *keywords, bool typed) {
    const hri_signature *signature = call->call.signature;
    size_t positional = (size_t)PyTuple_Size(arguments);
    for (size_t i = 0; i < signature->count; i++) {
        const hri_parameter *parameter = &signature->parameters[i];
        if (parameter->rule.is_typed != typed)
            continue;
        PyObject *object = i < positional ? PyTuple_GetItem(arguments, (Py_ssize_t)i)
                           : keywords     ? PyDict_GetItemString(keywords, parameter->name)
                                          : NULL;
        object = object ? object : parameter->omitted;
        hrpy_target to = {parameter->name, type_for(&call->call, parameter, object),
                          parameter->rule, call->call.values[i]};
        if (hrpy_convert(call, object, &to) < 0)
            return -1;
    }
    return 0;
}

static int convert_arguments(hrpy_call *call, PyObject *arguments, PyObject *keywords) {
    const hri_signature *signature = call->call.signature;
    if (check_count(signature, arguments, keywords) < 0 ||
        convert_some(call, arguments, keywords, false) < 0 ||
        (signature->is_bound && convert_some(call, arguments, keywords, true) < 0) ||
        (call->has_cells && hrpy_lend_linked_cells(call) < 0))
        return -1;
    return call->lacks_sizes ? 0 : hrpy_check(hri_call_check_arrays(&call->call));
}

static int take_configured_stream(hrpy_call *call, const hrpy_options *options) {
    const hrpy_cell *cell = options->stream_cell;
    call->context.stream = options->stream;
    if (!cell)
        return 0;
    const hrpy_target to = {"stream", cell->type, .slot = (char *)&call->context.stream.handle};
    return hrpy_pass_value(call, cell, &to);
}

static int run(hrpy_call *call, const hrpy_overload *overload, const hrpy_options *options) {
    hri_call *inner = &call->call;
    const bool needs_stream =
        (overload->kernel || call->stream_slots) && !overload->signature.is_for_cpu;
    if (hrpy_context_order(&call->context, needs_stream) < 0 ||
        (call->has_cells && hrpy_handles_before(call) < 0))
        return -1;
    inner->gpu = call->context.gpu;
    inner->stream = call->context.stream.handle;
    for (const hrpy_stream_slot *each = call->stream_slots; each; each = each->next)
        memcpy(each->slot, &inner->stream, sizeof inner->stream);
    inner->bounds = options->bounds;
    hrpy_choose_checks(inner, options->has_guard ? options->guard : !overload->signature.is_bound);
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = overload->kernel ? hri_launch(inner, overload->kernel, options->geometry)
                                        : hri_host_call(inner, &overload->function);
    PyEval_RestoreThread(thread);
    hrpy_handles_after(call, status != HR_ERROR_ARGUMENT);
    if (inner->fault_record >= 0)
        hrpy_raise_fault(inner);
    const bool may_have_run = !overload->kernel || status != HR_ERROR_ARGUMENT;
    return hrpy_context_finish(&call->context, status, may_have_run) < 0 ? -1 : hrpy_warn(inner);
}

static int check_options(const hri_signature *signature, const hrpy_options *options) {
    if (signature->is_kernel && !(options->has_grid && options->has_block))
        return HRPY_REFUSE("A kernel needs a grid and a block. Launch it as %s[grid, block](...) "
                           "or %s.over(shape)(...).",
                           signature->name, signature->name);
    if (!signature->is_kernel &&
        (options->has_grid || options->has_block || options->geometry.shared ||
         options->geometry.cluster[0] || options->geometry.is_cooperative))
        return HRPY_REFUSE("This is a host function, not a kernel. Call it as %s(...).",
                           signature->name);
    return 0;
}

static int build_variant(hrpy_overload *overload, hri_bounds_mode mode) {
    if (mode == HRI_AS_LOADED || overload->has_variant[mode])
        return 0;
    PyObject *done =
        PyObject_CallMethod(PyList_GetItem(overload->kept, 0), "build_variant", "i", mode);
    Py_XDECREF(done);
    overload->has_variant[mode] = done != NULL;
    return done ? 0 : -1;
}

static PyObject *result_of(hrpy_call *call, const hrpy_options *options) {
    const hri_signature *signature = call->call.signature;
    const hri_ctype *type = signature->result;
    PyObject *result = hrpy_value(call, type, call->call.result);
    if (result && signature->returns_status && !options->ignores_status &&
        hri_load_integer(type->dtype, call->call.result) != signature->success) {
        if (hrpy_check(hri_sticky_or(HR_OK)) == 0)
            return hrpy_hook("raise_status", "(ON)", hrpy_description_of(type), result);
        Py_CLEAR(result);
    }
    return result;
}

void hrpy_name_error(const hri_signature *signature) {
    if (!PyErr_ExceptionMatches(hrpy_errors[HR_OK]) ||
        PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_MEMORY_FAULT]))
        return;
    bool refused = signature->declaration && PyErr_ExceptionMatches(hrpy_errors[HR_ERROR_ARGUMENT]);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *message =
        PyObject_HasAttrString(value, "_names_its_kernel")
            ? NULL
            : Py_BuildValue("(N)", PyUnicode_FromFormat("%s: %S%s%s", signature->name, value,
                                                        refused ? "\n  " : "",
                                                        refused ? signature->declaration : ""));
    if (message)
        PyObject_SetAttrString(value, "args", message);
    Py_XDECREF(message);
    PyErr_Restore(type, value, traceback);
}

static PyObject *end(hrpy_call *call, const hri_signature *signature, PyObject *result) {
    if (call->has_cells && hrpy_settle_cells(call) < 0)
        Py_CLEAR(result);
    hrpy_call_end(call);
    if (!result)
        hrpy_name_error(signature);
    if (!signature->is_kernel && hrpy_raise_from_callback() < 0)
        Py_CLEAR(result);
    return result;
}

PyObject *hrpy_invoke(PyObject *overload, const hrpy_options *options, PyObject *arguments,
                      PyObject *keywords, bool *accepted) {
    const hri_signature *signature = &((hrpy_overload *)overload)->signature;
    PyObject *result = NULL;
    hrpy_call call;
    *accepted = hrpy_call_begin(&call, signature) == 0 && check_options(signature, options) == 0 &&
                take_configured_stream(&call, options) == 0 &&
                convert_arguments(&call, arguments, keywords) == 0;
    if (*accepted && build_variant((hrpy_overload *)overload, options->bounds) == 0 &&
        run(&call, (hrpy_overload *)overload, options) == 0)
        result = result_of(&call, options);
    return end(&call, signature, result);
}

int hrpy_rehearse(hrpy_call *call, hrpy_overload *overload, const hrpy_options *options,
                  PyObject *arguments, PyObject *keywords) {
    const hri_signature *signature = &overload->signature;
    if (hrpy_call_begin(call, signature) == 0 && check_options(signature, options) == 0 &&
        convert_arguments(call, arguments, keywords) == 0 &&
        build_variant(overload, options->bounds) == 0)
        return 0;
    hrpy_name_error(signature);
    return -1;
}

PyObject *hrpy_check_arguments(PyObject *overload, PyObject *arguments, PyObject *keywords) {
    const hri_signature *signature = &((hrpy_overload *)overload)->signature;
    hrpy_call call;
    bool accepted = hrpy_call_begin(&call, signature) == 0 &&
                    convert_arguments(&call, arguments, keywords) == 0;
    return end(&call, signature, accepted ? Py_NewRef(Py_None) : NULL);
}
