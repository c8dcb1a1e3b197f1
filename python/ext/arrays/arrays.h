/* Any framework's array, borrowed without a copy for the length of a call. */
#pragma once

#include "ext/ext.h"

#include "core/tensor.h"
#include "ext/arrays/dlpack.h"

/* The values of Framework.protocol in handrail._frameworks: how the common case is read in C. */
typedef enum hrpy_protocol {
    HRPY_ADAPTER,
    HRPY_BUFFER,
    HRPY_DLPACK,
    HRPY_TORCH,
    HRPY_CUPY
} hrpy_protocol;

/* Functions that PyTorch exports, and that throw nothing. A `tensor` is the address of a `_cdata`.
 */
typedef struct hrpy_torch_abi {
    int64_t cdata_offset;                                         /* in a tensor's Python object */
    int32_t (*storage_bytes)(const void *tensor, int64_t *bytes); /* 0 for success */
    int32_t (*storage_offset)(const void *tensor, int64_t *elements);
    bool (*is_neg)(const void *tensor), (*is_conj)(const void *tensor);
    bool (*requires_grad)(const void *cdata);
    /* Either may be NULL. A bump needs a counter, which a tensor from inference mode lacks. */
    void *const *(*version_counter)(const void *tensor);
    void (*bump_version)(const void *tensor);
    /* What the trace probes call. Any of these may be NULL. */
    void *const *(*tracing_state)(void);
    int64_t (*dispatch_modes)(void), (*function_modes)(void);
} hrpy_torch_abi;

/* What is known of one Python type. */
typedef struct hrpy_framework {
    PyObject *adapter; /* a handrail._frameworks.Framework */
    hrpy_protocol protocol;
    bool immutable, has_dtype;
    bool stands_in;           /* for the arrays of a trace, which have no memory yet */
    PyObject *unpublished;    /* NULL, or the ids of immutable arrays that may still be written */
    bool stream_ordered;      /* its device memory is freed in order on a current stream */
    PyObject *mark_written;   /* takes a changed array, or is None */
    PyObject *trace_probes;   /* NULL, or functions of which one gives true if a tracer may run */
    PyObject *current_stream; /* for HRPY_CUPY: takes a GPU, and gives a cupy.cuda.Stream */
    /* For HRPY_TORCH, looked up once: a small call would spend a tenth of its time finding them. */
    const hrpy_dlpack_exchange *exchange;
    PyObject *is_grad_enabled;
    hrpy_torch_abi abi;
    PyObject *forward_ad; /* the module's dictionary */
} hrpy_framework;

/* The framework of `object`'s type; `name` is for the refusal of one that is no array. Never freed.
 * With no name, a type that has not been accepted before gives NULL, and no exception. */
const hrpy_framework *hrpy_framework_of(PyObject *object, const char *name);

enum {
    HRPY_READ = 0,
    HRPY_WRITE = 1,    /* refuse a read-only or immutable array */
    HRPY_MAY_COPY = 2, /* an input that cannot be read in place may be replaced by a copy */
    HRPY_RECORDS = 4,  /* any other dtype comes as uint8, with its bytes on an added last axis */
    HRPY_UNTRACED = 8, /* it is new, or another array of the call has shown that no tracer runs */
    /* Open nothing, and return 1, if a tracer, autograd or Dask may be following it. */
    HRPY_ONLY_PLAIN = 16
};

typedef struct hrpy_array {
    hri_tensor tensor;
    bool readonly;
    int64_t record_bytes; /* the size of that other dtype, or 0 */
    PyObject *object;     /* borrowed */
    const hrpy_framework *framework;
    void *stream;     /* in device memory: the stream on which its values are ready */
    PyObject *owner;  /* a capsule or a copy that keeps the data alive, or NULL */
    Py_buffer buffer; /* held if buffer.obj is set */

    /* These belong to its call's context. */
    struct hrpy_array *next;
    bool written;    /* the call may write it */
    bool is_new;     /* the call allocated it, and owns `object` */
    bool is_ordered; /* the call's stream has waited for its own */
} hrpy_array;

/* `name` is what messages call the argument. Closing is due only after success. */
int hrpy_array_open(hrpy_array *array, PyObject *object, const char *name, unsigned flags);
void hrpy_array_close(hrpy_array *array);

/* For HRPY_TORCH: a tensor's layout, whatever autograd knows of it. False, with or without an
 * exception, if it is unusual. */
bool hrpy_borrow_torch(const hrpy_framework *framework, PyObject *tensor, hr_array *borrowed);

/* Does the work of `mark_written` for HRPY_TORCH, without Python. False for any other array. */
bool hrpy_bump_torch_version(const hrpy_framework *framework, PyObject *object);

/* Refuses an array of this framework while a tracer runs. With HRPY_ONLY_PLAIN it gives 1 instead.
 */
int hrpy_check_untraced(const hrpy_framework *framework, const char *name, unsigned flags);

/* Holds a reference to `object` until the work now on `stream` has run. */
int hrpy_retain(int gpu, void *stream, PyObject *object);

/* For exit: afterwards no driver thread calls into the interpreter. */
void hrpy_stop_releasing(void);

/* ---- For the files behind this header ---- */

// clang-format off
#define HRPY_NAMES(X) \
    X(_current_level) \
    X(allocate) X(char) X(data) X(device_id) X(dtype) \
    X(isnative) X(may_be_followed) X(ptr) X(shape) X(strides)
// clang-format on

/* Interned strings: hrpy_name.s_shape is "shape". */
typedef struct hrpy_names {
#define X(name) PyObject *s_##name;
    HRPY_NAMES(X)
#undef X
} hrpy_names;

extern hrpy_names hrpy_name;

int hrpy_names_init(void);

/* An array as its protocol gives it, not yet validated. */
typedef struct hrpy_raw {
    hr_array array;
    int64_t shape[HR_MAX_RANK], strides[HR_MAX_RANK];
} hrpy_raw;

/* Each reads array->object. False, with or without an exception, leaves it to the adapter. */
bool hrpy_read_buffer(hrpy_array *array, hrpy_raw *raw);
bool hrpy_read_dlpack(hrpy_array *array, hrpy_raw *raw);
bool hrpy_read_torch(hrpy_array *array, hrpy_raw *raw);
bool hrpy_read_cupy(hrpy_array *array, hrpy_raw *raw);
