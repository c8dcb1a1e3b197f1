/* Creates the classes behind calls. */
#include "ext/call/callbacks.h"
#include "ext/call/plan.h"

int hrpy_add_call_classes(PyObject *module) {
#define X(name)                                                                \
    if (hrpy_add_class(module, &hrpy_##name##_spec, &hrpy_##name##_class) < 0) \
        return -1;
    HRPY_CALL_CLASSES(X)
#undef X
    if (!(hrpy_strided_class = (PyTypeObject *)hrpy_import("handrail._call.escapes", "Strided")) ||
        !(hrpy_address_class = (PyTypeObject *)hrpy_import("handrail._call.escapes", "Address")) ||
        !(hrpy_output_class = (PyTypeObject *)hrpy_import("handrail._call.escapes", "Output")))
        return -1;
    if (PyModule_AddFunctions(module, hrpy_callback_methods) < 0 ||
        PyModule_AddFunctions(module, hrpy_plan_methods) < 0)
        return -1;
    return PyModule_AddFunctions(module, hrpy_choice_methods);
}
