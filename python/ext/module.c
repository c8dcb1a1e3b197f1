/* The module handrail._native. */
#include "core/library.h"
#include "ext/extension/extension.h"
#include "ext/fault/bounds.h"

static PyObject *add_library_root(PyObject *module, PyObject *folder) {
    (void)module;
    const char *path = PyBytes_AsString(folder);
    if (!path || hrpy_check(hri_library_add_root(path)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"add_library_root", add_library_root, METH_O, NULL}, {0}};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "handrail._native",
                                        .m_size = -1, .m_methods = methods};

static int fill(PyObject *module) {
    PyMethodDef *const tables[] = {hrpy_operator_methods,
                                   hrpy_xla_methods,
                                   hrpy_view_methods,
                                   hrpy_exit_methods,
                                   hrpy_compile_methods,
                                   hrpy_fault_methods,
                                   hrpy_bounds_methods,
                                   hrpy_extension_methods,
                                   hrpy_watch_methods,
                                   hrpy_sha256_methods,
                                   NULL};
    for (PyMethodDef *const *table = tables; *table; table++)
        if (PyModule_AddFunctions(module, *table) < 0)
            return -1;
    if (hrpy_errors_init() < 0 || hrpy_names_init() < 0 || hrpy_add_call_classes(module) < 0)
        return -1;
    PyTypeObject *binding;
    if (hrpy_add_class(module, &hrpy_binding_spec, &binding) < 0)
        return -1;
    hrpy_exit_init();
    hrpy_interrupt_init();
    return PyModule_AddStringConstant(module, "version", hr_version());
}

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && fill(module) < 0)
        Py_CLEAR(module);
    return module;
}
