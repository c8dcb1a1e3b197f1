/* _native.Program: an hri_program. */
#include "core/device.h"
#include "ext/call/objects.h"

static void read_cubin(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    *(const void **)into = PyBytes_AsString(value);
}

static void read_handle(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    *(void **)into = PyLong_AsVoidPtr(value);
}

static void read_checks(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    PyObject *checks = hrpy_get(value, "checks"), *layout = hrpy_get(checks, "layout");
    const bool has_layout = layout && PyBytes_Size(layout) > 0;
    *(hri_checks *)into = (hri_checks){(int)hrpy_get_integer(checks, "architecture"),
                                       has_layout ? (void *)PyBytes_AsString(layout) : NULL, value};
}

static void read_kernel(PyObject *pair, void *into, PyObject *kept) {
    hri_user_kernel *kernel = into;
    PyObject *value = hrpy_get(pair, "signature");
    kernel->checks =
        hrpy_get_items(pair, "checks", read_checks, sizeof(hri_checks), &kernel->check_count, kept);
    hri_signature *signature = hrpy_allocate(sizeof *signature, kept);
    if (signature)
        hrpy_read_signature(value, signature, kept);
    kernel->signature = signature;
    kernel->is_cooperative = hrpy_get_integer(pair, "is_cooperative");
    PyObject *cluster = hrpy_get(pair, "cluster");
    for (Py_ssize_t axis = 0; cluster && axis < PyTuple_Size(cluster) && axis < 3; axis++)
        kernel->cluster[axis] = PyLong_AsLongLong(PyTuple_GetItem(cluster, axis));
    kernel->symbol = hrpy_get_text(value, "symbol");
}

static void read_link(PyObject *value, void *into, PyObject *Py_UNUSED(kept)) {
    *(hri_borrowed *)into = (hri_borrowed){.table = hrpy_get_text(value, "table"),
                                           .slot = (size_t)hrpy_get_integer(value, "slot"),
                                           .owner = hrpy_get_program(value, "owner"),
                                           .symbol = hrpy_get_text(value, "symbol")};
}

static void read_program(PyObject *code, hri_program *self, PyObject *kept) {
    self->device = hrpy_get_integer(code, "on_cpu") ? &hri_cpu_device : &hri_cuda_device;
    self->only_launches = hrpy_get_integer(code, "only_launches");
    self->cpu_libraries = hrpy_get_items(code, "cpu_libraries", read_handle, sizeof(void *),
                                         &self->cpu_library_count, kept);
    self->cubins =
        hrpy_get_items(code, "cubins", read_cubin, sizeof(void *), &self->cubin_count, kept);
    PyObject *ptx = hrpy_get(code, "ptx");
    self->ptx = ptx ? PyBytes_AsString(ptx) : NULL;
    self->kernels = hrpy_get_items(code, "kernels", read_kernel, sizeof(hri_user_kernel),
                                   &self->kernel_count, kept);
    for (size_t i = 0; i < self->kernel_count; i++)
        self->kernels[i].program = self;
    self->borrowed =
        hrpy_get_items(code, "links", read_link, sizeof(hri_borrowed), &self->borrowed_count, kept);
    for (size_t i = 0; i < self->borrowed_count; i++)
        if (!self->borrowed[i].owner)
            self->borrowed[i].owner = self;
}

static PyObject *create(PyTypeObject *class, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *code;
    hrpy_program *self = PyArg_ParseTuple(arguments, "O", &code) ? hrpy_instance_new(class) : NULL;
    if (self && (self->kept = PySequence_List(arguments)))
        read_program(code, &self->program, self->kept);
    if (PyErr_Occurred())
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(hrpy_program *self) {
    hri_program_release(&self->program);
    Py_XDECREF(self->kept);
    hrpy_instance_free(self);
}

static hr_status find_variable(hri_program *program, const char *symbol, int gpu, void **address) {
    hri_scope scope;
    HRI_TRY(program->device->enter(&gpu, &scope));
    hr_status status = program->device->variable(&scope, program, symbol, address);
    program->device->leave(&scope);
    return status;
}

/* (symbol, GPU or UNCHOSEN for the current one) -> address */
static PyObject *variable(PyObject *self, PyObject *arguments) {
    const char *symbol;
    int gpu;
    void *address = NULL;
    if (!PyArg_ParseTuple(arguments, "si", &symbol, &gpu))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = find_variable(&((hrpy_program *)self)->program, symbol, gpu, &address);
    PyEval_RestoreThread(thread);
    return hrpy_check(status) < 0 ? NULL : PyLong_FromVoidPtr(address);
}

/* (mode, program): that program's kernels stand in for this one's, under configure(bounds=). */
static PyObject *add_variant(PyObject *self, PyObject *arguments) {
    hri_program *program = &((hrpy_program *)self)->program;
    hrpy_program *variant;
    int mode;
    if (!PyArg_ParseTuple(arguments, "iO!", &mode, Py_TYPE(self), &variant) ||
        PyList_Append(((hrpy_program *)self)->kept, (PyObject *)variant) < 0)
        return NULL;
    for (size_t i = 0; i < program->kernel_count && mode > 0 && mode <= HRI_CHECK_NONE; i++)
        if (!program->kernels[i].variants[mode])
            program->kernels[i].variants[mode] =
                hri_program_find(&variant->program, program->kernels[i].symbol);
    Py_RETURN_NONE;
}

static PyObject *address_of(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(&((hrpy_program *)self)->program);
}

static PyMethodDef methods[] = {{"address", address_of, METH_NOARGS, NULL},
                                {"add_variant", add_variant, METH_VARARGS, NULL},
                                {"variable", variable, METH_VARARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec hrpy_program_spec = {"handrail._native.Program", sizeof(hrpy_program), 0,
                                 Py_TPFLAGS_DEFAULT, slots};
