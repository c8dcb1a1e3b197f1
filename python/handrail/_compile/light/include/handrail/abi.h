/* All that a PyTorch extension built with the light headers knows of handrail. python/ext/extension
 * implements it. Any thread may call these functions, and none of them throws. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* 1 in an extension whose kernels run on the CPU. */
#ifndef HR_CPU_DEVICE
#define HR_CPU_DEVICE 0
#endif

/* What the code has done with a tensor. Launches are checked against it. */
enum { HR_EXT_TOOK_POINTER = 1, HR_EXT_SAW_STRIDES = 2 };

/* A counted handle to a Python object. For a tensor, the fields follow its in-place changes. */
typedef struct hr_ext_handle {
    long references; /* changed atomically; whoever takes it to 0 calls `release` */
    void *data;      /* NULL if it is empty or has no data of its own, as a sparse or meta tensor */
    const int64_t *sizes, *strides;
    int64_t rank, numel;
    int8_t scalar_type, device_type, device_index; /* numbered as in c10 */
    bool is_tensor; /* also false once a failed call has freed the tensor */
    bool is_contiguous;
    uint8_t uses;
    bool is_stale; /* atomic; Python may have changed the tensor, so `refresh` is due first */
} hr_ext_handle;

typedef enum hr_ext_tag {
    HR_EXT_NONE, /* an undefined tensor too */
    HR_EXT_BOOL, /* these five are in `integer` */
    HR_EXT_INT,
    HR_EXT_SCALAR_TYPE,
    HR_EXT_MEMORY_FORMAT,
    HR_EXT_LAYOUT,
    HR_EXT_UNSIGNED, /* in `integer` too, for one from 2^63 on */
    HR_EXT_FLOAT,
    HR_EXT_COMPLEX,
    HR_EXT_DEVICE,
    HR_EXT_STRING, /* UTF-8, and ends in NUL when it comes from Python; bytes arrive as one too */
    HR_EXT_LIST,
    HR_EXT_TUPLE,
    HR_EXT_INTEGERS, /* a tuple of them; only on its way to Python */
    HR_EXT_TENSOR,
    HR_EXT_OBJECT /* anything else */
} hr_ext_tag;

/* A Python value. It borrows what it points to, except as the result of `call`. */
typedef struct hr_ext_value {
    hr_ext_tag tag;
    int64_t count; /* of text's bytes, items or integers */
    union {
        int64_t integer;
        double real[2];   /* the second is the imaginary part */
        int8_t device[2]; /* type and index, which is -1 for the current one */
        const char *text;
        const struct hr_ext_value *items;
        const int64_t *integers;
        hr_ext_handle *handle;
    };
} hr_ext_value;

/* A function that Python can call: the position of the first argument that it refuses, or -1. With
 * no `convert`, only exact types pass, as in pybind11's first round among overloads. */
typedef int hr_ext_accepts(const hr_ext_value *arguments, bool convert);

/* Runs it, on arguments that it accepts. It ends with `give` or `raise`, and lets nothing escape.
 */
typedef void hr_ext_invoke(void *closure, const hr_ext_value *arguments);

/* The classes of exception that C++ code can tell apart. */
enum {
    HR_EXT_ERROR,
    HR_EXT_INDEX_ERROR,
    HR_EXT_VALUE_ERROR,
    HR_EXT_TYPE_ERROR,
    HR_EXT_NOT_IMPLEMENTED,
    HR_EXT_OUT_OF_MEMORY
};

typedef struct hr_ext_host {
    /* Calls the Python function that handrail._call.extensions.operations finds for `name`. `site`
     * is a static pointer, at first NULL, that remembers it. On success it returns NULL, and
     * `discard` is due for the result. Otherwise it returns the exception's message, which lasts
     * until this thread's next failure, and puts its class in the result's `integer`. With
     * `for_cpu`, the CPU stands in for cuda:0. */
    const char *(*call)(void **site, const char *name, bool for_cpu, const hr_ext_value *arguments,
                        int count, hr_ext_value *result);
    void (*discard)(hr_ext_value *result);
    void (*release)(hr_ext_handle *handle);
    void (*refresh)(hr_ext_handle *handle);

    /* The result of the running hr_ext_invoke. */
    void (*give)(const hr_ext_value *result);
    /* Or its exception. `type` names a built-in Python class, such as "RuntimeError". With NULL it
     * is the exception from the last `call` that failed. */
    void (*raise)(const char *type, const char *message);

    /* PyTorch's, as a cudaStream_t. */
    void *(*current_stream)(int gpu);
} hr_ext_host;

/* In libhandrail. It is set before any extension loads. */
extern __attribute__((visibility("default"))) const hr_ext_host *hri_extension_host;

#ifdef __cplusplus
}
#endif
