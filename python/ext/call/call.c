/* What a call holds while its arguments are converted and it runs. */
#include "ext/call/convert.h"

#include "call/arrays.h"
int hrpy_call_begin(hrpy_call *call, const hri_signature *signature) {
    memset(call, 0, offsetof(hrpy_call, call));
    hrpy_context_begin(&call->context);
    call->last_held = &call->held;
    return hrpy_check(hri_call_begin(&call->call, signature));
}

void hrpy_call_end(hrpy_call *call) {
    hrpy_context_end(&call->context);
    for (hrpy_held *held = call->held; held; held = held->next)
        Py_DECREF(held->object);
    hri_call_end(&call->call);
}

void *hrpy_call_allocate(hrpy_call *call, size_t bytes, size_t alignment) {
    void *room = hri_call_allocate(&call->call, bytes, alignment);
    if (!room)
        hrpy_raise(HR_ERROR_HOST_MEMORY);
    return room;
}

hrpy_held *hrpy_call_hold(hrpy_call *call, PyObject *object) {
    hrpy_held *held = hrpy_call_allocate(call, sizeof *held, _Alignof(hrpy_held));
    if (!held)
        return NULL;
    held->object = Py_NewRef(object);
    *call->last_held = held;
    call->last_held = &held->next;
    return held;
}

int hrpy_open_held(hrpy_call *call, hrpy_held *held, const hrpy_target *to) {
    if (!held->is_array &&
        hrpy_context_open(&call->context, &held->array, held->object, to->name, HRPY_RECORDS) < 0)
        return -1;
    held->is_array = true;
    held->array.written |= hri_may_write(to->type->target, to->rule);
    hrpy_span *span = &held->span;
    span->data = span->begin = span->end = held->array.tensor.data;
    if (hri_tensor_count(&held->array.tensor) > 0)
        hri_tensor_extent(&held->array.tensor, &span->begin, &span->end);
    return 0;
}

int hrpy_convert_held(hrpy_call *call, hrpy_held *held, const hrpy_target *to) {
    const hri_ctype *target = to->type->target;
    if (hrpy_open_held(call, held, to) < 0)
        return -1;
    hri_offer offer = {&held->array.tensor, held->array.readonly, held->span.any_layout,
                       held->array.record_bytes > 0};
    if (offer.as_records) {
        PyObject *checked = hrpy_hook("check_records", "(OOs)", held->object,
                                      hrpy_description_of(target), to->name);
        if (!checked)
            return -1;
        Py_DECREF(checked);
    }
    hri_rule rule = to->rule;
    if (held->array.framework->stands_in) {
        rule.residence = HRI_ANYWHERE;
        call->lacks_sizes |= !hrpy_get_integer(held->object, "is_sized");
    }
    return hrpy_check(hri_call_add_array(&call->call, to->name, target, rule, offer, to->slot));
}

PyObject *hrpy_hook(const char *name, const char *format, ...) {
    static PyObject *hooks;
    if (!hooks && !(hooks = PyImport_ImportModule("handrail._call.hooks")))
        return NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? PyObject_GetAttrString(hooks, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}
