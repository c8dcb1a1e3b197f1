/* What handrail._compile needs of the core: the cache, the library search and the GPUs. */
#include "ext/ext.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "core/cache.h"
#include "core/cpus.h"
#include "core/library.h"
#include "cpu/variant.h"
#include "cuda/driver.h"
#include "cuda/toolkit.h"

#define MOST_NAMES 32

static PyObject *cache_get(PyObject *Py_UNUSED(module), PyObject *arguments) {
    hri_bytes key;
    size_t size = 0;
    if (!PyArg_ParseTuple(arguments, "y#", &key.data, &key.size))
        return NULL;
    char *payload = hri_cache_get(key, &size);
    PyObject *result = Py_BuildValue("y#", payload, (Py_ssize_t)size); /* None for NULL */
    free(payload);
    return result;
}

static PyObject *cache_holds(PyObject *Py_UNUSED(module), PyObject *arguments) {
    hri_bytes key, payload;
    if (!PyArg_ParseTuple(arguments, "y#y#", &key.data, &key.size, &payload.data, &payload.size))
        return NULL;
    return PyBool_FromLong(hri_cache_holds(key, payload));
}

static PyObject *cache_put(PyObject *Py_UNUSED(module), PyObject *arguments) {
    hri_bytes key, payload;
    if (!PyArg_ParseTuple(arguments, "y#y#", &key.data, &key.size, &payload.data, &payload.size))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool stored = hri_cache_put(key, payload);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(stored);
}

/* The file for a key, or with none the folder. */
static PyObject *cache_path(PyObject *Py_UNUSED(module), PyObject *arguments) {
    hri_bytes key = {NULL, 0};
    char path[PATH_MAX];
    if (!PyArg_ParseTuple(arguments, "|y#", &key.data, &key.size))
        return NULL;
    if (key.data ? hri_cache_path(key, path) : hri_cache_folder(path))
        return PyUnicode_DecodeFSDefault(path);
    hrpy_raise(HR_ERROR_COMPILE);
    return NULL;
}

static PyObject *cache_trim(PyObject *Py_UNUSED(module), PyObject *arguments) {
    long long bytes;
    if (!PyArg_ParseTuple(arguments, "L", &bytes))
        return NULL;
    hri_cache_usage usage = hri_cache_trim(bytes);
    return hrpy_tuple_of(3, (int64_t[]){usage.entries, usage.bytes, usage.limit});
}

/* A tuple of file names, as bytes -> the path of the first that is found */
static PyObject *find_library(PyObject *Py_UNUSED(module), PyObject *listed) {
    const char *names[MOST_NAMES + 1] = {""};
    for (Py_ssize_t i = 0; i < PyTuple_Size(listed) && i < MOST_NAMES && !PyErr_Occurred(); i++)
        names[i] = PyBytes_AsString(PyTuple_GetItem(listed, i));
    void *library = PyErr_Occurred() ? NULL : hri_library_open(names);
    if (library)
        return PyUnicode_DecodeFSDefault(hri_library_path(library));
    hrpy_raise(HR_ERROR_COMPILE);
    return NULL;
}

/* A file name -> its path, or None unless the driver is for CUDA 12 and there is such a file */
static PyObject *find_for_cuda_12(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *names[] = {PyUnicode_AsUTF8AndSize(name, NULL), NULL};
    if (!names[0])
        return NULL;
    void *library = hri_toolkit_driver_is_12() ? hri_library_open_before_13(names) : NULL;
    return library ? PyUnicode_DecodeFSDefault(hri_library_path(library)) : Py_NewRef(Py_None);
}

static PyObject *nvrtc_path(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    void *library;
    if (hrpy_check(hri_toolkit_open_nvrtc(&library)) < 0)
        return NULL;
    return PyUnicode_DecodeFSDefault(hri_library_path(library));
}

static PyObject *usable_cpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(hri_usable_cpus());
}

/* The path of libhandrail itself. */
static PyObject *library_path(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    Dl_info info;
    if (dladdr(hr_version(), &info))
        return PyUnicode_DecodeFSDefault(info.dli_fname);
    return PyErr_Format(hrpy_errors[HR_ERROR_COMPILE], "libhandrail's own file was not found.");
}

/* Such as (90,): one for each GPU, and none if no GPU is usable. It creates no context. */
static PyObject *gpu_architectures(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    int64_t found[HRI_MAX_GPUS];
    int count = hri_cuda_start() == HR_OK ? hri_gpu_count() : 0;
    for (int gpu = 0; gpu < count; gpu++) {
        int arch;
        if (hrpy_check(hri_gpu_architecture(gpu, &arch)) < 0)
            return NULL;
        found[gpu] = arch;
    }
    return hrpy_tuple_of(count, found);
}

static PyObject *cpu_has_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(hri_cpu_variant() != HRI_BASELINE);
}

/* Whether it may start CUDA -> why no GPU is usable; or "" if one is, or may yet be found */
static PyObject *missing_gpu(PyObject *Py_UNUSED(module), PyObject *may_start) {
    return PyUnicode_DecodeFSDefault(hri_cuda_is_missing(may_start == Py_True) ? hr_last_error()
                                                                               : "");
}

PyMethodDef hrpy_compile_methods[] = {
    {"cpu_has_avx2", cpu_has_avx2, METH_NOARGS, NULL},
    {"cache_get", cache_get, METH_VARARGS, NULL},
    {"cache_holds", cache_holds, METH_VARARGS, NULL},
    {"cache_put", cache_put, METH_VARARGS, NULL},
    {"cache_path", cache_path, METH_VARARGS, NULL},
    {"cache_trim", cache_trim, METH_VARARGS, NULL},
    {"find_library", find_library, METH_O, NULL},
    {"find_for_cuda_12", find_for_cuda_12, METH_O, NULL},
    {"nvrtc_path", nvrtc_path, METH_NOARGS, NULL},
    {"usable_cpus", usable_cpus, METH_NOARGS, NULL},
    {"library_path", library_path, METH_NOARGS, NULL},
    {"gpu_architectures", gpu_architectures, METH_NOARGS, NULL},
    {"missing_gpu", missing_gpu, METH_O, NULL},
    {0},
};
