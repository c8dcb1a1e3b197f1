/* Asks handrail._frameworks about each Python type once, and remembers the answer. */
#include "ext/arrays/arrays.h"
#include "ext/attributes.h"

#define RECENT 8

hrpy_names hrpy_name;

static PyObject *frameworks; /* type -> (its hrpy_framework as bytes, its adapter); never pruned */
static struct {
    PyTypeObject *type;
    const hrpy_framework *framework;
} recent[RECENT];
static unsigned recent_count;

int hrpy_names_init(void) {
#define X(name)                                                    \
    if (!(hrpy_name.s_##name = PyUnicode_InternFromString(#name))) \
        return -1;
    HRPY_NAMES(X)
#undef X
    frameworks = PyDict_New();
    return frameworks ? 0 : -1;
}

static const hrpy_dlpack_exchange *find_exchange(PyObject *capsule) {
    if (!capsule || !PyCapsule_IsValid(capsule, "dlpack_exchange_api"))
        return NULL;
    const hrpy_dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    while (exchange && exchange->version.major != HRPY_DLPACK_MAJOR)
        exchange = exchange->older;
    return exchange && exchange->borrow && exchange->current_stream ? exchange : NULL;
}

/* False if this release of PyTorch, or this subclass, must be left to the adapter. */
static bool read_torch(PyObject *adapter, hrpy_framework *self) {
    hrpy_torch_abi *abi = &self->abi;
    *(void **)&abi->is_neg = hrpy_get_address(adapter, "is_neg");
    *(void **)&abi->is_conj = hrpy_get_address(adapter, "is_conj");
    *(void **)&abi->requires_grad = hrpy_get_address(adapter, "requires_grad");
    *(void **)&abi->storage_bytes = hrpy_get_address(adapter, "storage_bytes");
    *(void **)&abi->storage_offset = hrpy_get_address(adapter, "storage_offset");
    *(void **)&abi->version_counter = hrpy_get_address(adapter, "version_counter");
    *(void **)&abi->bump_version = hrpy_get_address(adapter, "bump_version");
    *(void **)&abi->tracing_state = hrpy_get_address(adapter, "tracing_state");
    *(void **)&abi->dispatch_modes = hrpy_get_address(adapter, "dispatch_modes");
    *(void **)&abi->function_modes = hrpy_get_address(adapter, "function_modes");
    abi->cdata_offset = hrpy_get_integer(adapter, "cdata_offset");
    self->exchange = find_exchange(hrpy_get(adapter, "exchange"));
    self->is_grad_enabled = hrpy_get(adapter, "is_grad_enabled");
    self->forward_ad = hrpy_get(adapter, "forward_ad");
    return self->exchange && abi->cdata_offset && abi->is_neg && abi->is_conj &&
           abi->requires_grad && abi->storage_bytes && abi->storage_offset;
}

/* The framework goes on borrowing from `adapter`. */
static PyObject *new_framework(PyObject *adapter) {
    hrpy_framework self = {.adapter = adapter,
                           .protocol = (hrpy_protocol)hrpy_get_integer(adapter, "protocol"),
                           .immutable = hrpy_get_integer(adapter, "immutable"),
                           .stream_ordered = hrpy_get_integer(adapter, "stream_ordered"),
                           .has_dtype = hrpy_get_integer(adapter, "has_dtype"),
                           .stands_in = hrpy_get_integer(adapter, "stands_in"),
                           .unpublished = hrpy_get(adapter, "unpublished"),
                           .mark_written = hrpy_get_object(adapter, "mark_written"),
                           .trace_probes = hrpy_get(adapter, "trace_probes")};
    if (self.protocol == HRPY_TORCH && !read_torch(adapter, &self))
        self.protocol = HRPY_ADAPTER;
    if (self.protocol == HRPY_CUPY)
        self.current_stream = hrpy_get(adapter, "current_stream");
    if (PyErr_Occurred())
        return NULL;
    return Py_BuildValue("(y#O)", (const char *)&self, (Py_ssize_t)sizeof self, adapter);
}

static PyObject *learn(PyObject *object, const char *name) {
    PyObject *framework_of = hrpy_import("handrail._frameworks", "framework_of");
    PyObject *adapter =
        framework_of ? PyObject_CallFunction(framework_of, "Os", object, name) : NULL;
    PyObject *entry = adapter ? new_framework(adapter) : NULL, *type = (PyObject *)Py_TYPE(object);
    /* Another thread may have learnt the type meanwhile, and be using its entry. */
    int stored = !entry                             ? -1
                 : PyDict_GetItem(frameworks, type) ? 0
                                                    : PyDict_SetItem(frameworks, type, entry);
    Py_XDECREF(entry);
    Py_XDECREF(adapter);
    Py_XDECREF(framework_of);
    return stored < 0 ? NULL : PyDict_GetItem(frameworks, type);
}

const hrpy_framework *hrpy_framework_of(PyObject *object, const char *name) {
    PyTypeObject *type = Py_TYPE(object);
    for (int i = 0; i < RECENT; i++)
        if (recent[i].type == type)
            return recent[i].framework;
    PyObject *entry = PyDict_GetItem(frameworks, (PyObject *)type);
    if (!entry && name)
        entry = learn(object, name);
    if (!entry)
        return NULL;
    unsigned at = recent_count++ % RECENT;
    recent[at].type = type;
    recent[at].framework = (const hrpy_framework *)PyBytes_AsString(PyTuple_GetItem(entry, 0));
    return recent[at].framework;
}
