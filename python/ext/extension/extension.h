/* Runs PyTorch extensions that were built with the light headers: the other side of their abi.h. */
#pragma once

#include "ext/arrays/arrays.h"

#include "core/call.h"
#include "handrail/_compile/light/include/handrail/abi.h"

/* What handrail._call.extensions.values has set up. It is never freed. */
typedef struct hrpy_torch {
    PyTypeObject *tensor_type, *parameter_type;
    PyObject *constants, *describe, *simplify, *resolve, *resolve_for_cpu, *current_stream;
    PyObject *error_classes, *has_function_mode, *without_overrides, *libraries;
    PyObject *set_frame_compiler;
    const hrpy_framework *framework;
} hrpy_torch;

extern hrpy_torch hrpy_pytorch;

/* PyTorch's. It takes the GIL itself if it must. */
void *hrpy_current_stream(int gpu);

/* C++ operations run no __torch_function__, neither a mode's nor a subclass's. If there is a mode,
 * or `has_subclass`, this turns those off. `hrpy_overrides_on` is due unless it fails. */
int hrpy_overrides_off(bool has_subclass, PyObject **undo);
void hrpy_overrides_on(PyObject *undo);

static inline bool hrpy_is_subclass(PyObject *tensor) {
    return !Py_IS_TYPE(tensor, hrpy_pytorch.tensor_type) &&
           !Py_IS_TYPE(tensor, hrpy_pytorch.parameter_type);
}

/* One call of an extension's function. It lives on the stack. */
typedef struct hrpy_running {
    struct hrpy_running *outer;
    hri_call_array *objects; /* the handles of what is no tensor; `call` lists the tensors */
    PyObject *result, *error;
    PyObject *failure; /* the exception of the last operation that failed */
    PyObject *restore; /* or NULL; puts back the GPU and stream that guards have changed */
    PyObject *watcher; /* or NULL; borrowed */
    bool uses_default_stream;
    bool is_disguised;     /* its CPU tensors pass for CUDA ones */
    bool may_have_written; /* by an operation, or through a handle that is gone */
    hri_call call;
} hrpy_running;

/* This thread's innermost call, or NULL. */
extern _Thread_local hrpy_running *hrpy_running_now;

/* ---- Handles ---- */

enum { HRPY_USUAL_RANK = 6 };
enum { HRPY_ON_CPU = 0, HRPY_ON_CUDA = 1 }; /* c10's device types */

typedef struct hrpy_counted {
    hr_ext_handle shown;
    PyObject *object;
    hrpy_running *owner;   /* the call that lists it, or NULL once it has outlasted that */
    hri_call_array array;  /* its place in that list */
    hri_call_array **link; /* what points to `array` */
    bool is_disguised;
    bool is_static; /* after a fault: a static variable leads to it */
    bool is_blank;  /* a factory made it, so the code has chosen its dtype */
    int64_t *room, usual[2 * HRPY_USUAL_RANK];
    char name[64];
} hrpy_counted;

static inline hrpy_counted *hrpy_counted_at(const hri_call_array *array) {
    return (hrpy_counted *)((char *)array - offsetof(hrpy_counted, array));
}

/* With one reference, and listed by this thread's call. Messages call it `name`. */
hrpy_counted *hrpy_counted_new(PyObject *object, const char *name);

/* For a handle with no references left. It takes the GIL itself. */
void hrpy_counted_release(hr_ext_handle *shown);

/* For when Python may have changed tensors. Those of `running`, unless it is NULL, are read again
 * now. Those that outlasted their calls become stale. */
int hrpy_counted_outdate(const hrpy_running *running);

/* For a stale handle. It takes the GIL itself. */
void hrpy_counted_refresh(hr_ext_handle *shown);

/* Ends the call's listing. If it was `abandoned`, with no destructors run, its tensors are freed,
 * except those of static variables. */
void hrpy_counted_end(hrpy_running *running, bool abandoned);

/* Sets `is_static` in the call's handles. A stale pointer may set it too. */
void hrpy_find_statics(const hrpy_running *running);

/* ---- Values ---- */

/* `name` is for the tensors in it. Discarding is due even after a failure, and needs no GIL. */
int hrpy_value_from(PyObject *object, const char *name, hr_ext_value *value);
void hrpy_value_discard(hr_ext_value *value);

PyObject *hrpy_value_object(const hr_ext_value *value);

/* ---- The CPU device ---- */

/* Which of a function's calls get disguised tensors, as in handrail._call.extensions.overloads. */
enum { HRPY_DISGUISE_NEVER, HRPY_DISGUISE_IF_REFUSED, HRPY_DISGUISE_ALWAYS };

static inline void hrpy_show_disguise(hr_ext_handle *shown) {
    shown->device_type = HRPY_ON_CUDA;
    shown->device_index = 0;
}

/* For the CPU tensors among them that have just got their handles. */
void hrpy_disguise(const hr_ext_value *values, int64_t count);

/* Whether an operation on these would give CUDA tensors. */
bool hrpy_result_is_disguised(const hr_ext_value *arguments, int count);

/* A move to or from a GPU never gives the tensor itself. It takes the reference to `result`. */
PyObject *hrpy_copy_if_moved(PyObject *result, const hr_ext_value *arguments, int count);

/* For a call that has raised: whether it only refused its arguments, and can safely run again. */
bool hrpy_may_try_disguise(const hrpy_running *running);

/* ---- Checks ---- */

extern const hri_launch_rules hrpy_extension_rules;

/* For what no launch has shown: pointers that went to a library, or to loops on the CPU. */
int hrpy_check_uses(const hrpy_running *running);

/* ---- Traced calls ---- */

/* What watches this thread's calls, or NULL. Without one, the functions below do nothing. */
extern _Thread_local PyObject *hrpy_watcher;
extern _Thread_local bool hrpy_is_rehearsing;

/* Before an Operation that writes, or is not ATen's. */
int hrpy_watch_operation(PyObject *operation, const hr_ext_value *arguments, int count);

/* Whether the kernel is to run. It takes the GIL itself. */
bool hrpy_watch_launch(const char *symbol, void **values);

extern PyType_Spec hrpy_binding_spec;
extern PyMethodDef hrpy_extension_methods[], hrpy_watch_methods[];
