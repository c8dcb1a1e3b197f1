/* One call of a kernel or host function: its argument values and the arrays among them.
 *
 * The caller begins it, fills `values`, adds each array, and ends it after hri_launch or
 * hri_host_call. It lives on the caller's stack, and allocates only for unusually large calls. */
#pragma once

#include "core/program.h"
#include "core/signature.h"

/* An array that the callee can reach, through a parameter, a struct's field or a list. */
typedef struct hri_call_array {
    struct hri_call_array *next;
    const char *name; /* such as "x", "scene.points" or "batch[2]" */
    void *slot;       /* where the callee finds its address */
    char *data;       /* that address */
    char *begin, *end;
    const hri_ctype *target; /* what the callee takes it to hold */
    hri_type type;
    int gpu;           /* or HRI_HOST */
    hri_access access; /* HRI_READS for a const pointer too */
    bool read_only;
    bool is_device_table; /* see call/tables.h */
    bool is_users;        /* an array, and not a cell, a string or a list's table */
    bool has_gaps;        /* its elements may not fill its extent */
    const struct hri_shadow *shadow;
} hri_call_array;

/* The bytes that one index steps over. */
static inline int64_t hri_call_element_size(const hri_call_array *array) {
    return array->target->size ? (int64_t)array->target->size : hri_type_size(array->type);
}

struct hri_call;

/* What a PyTorch extension adds to the checks of its launches. None needs the GIL. */
typedef struct hri_launch_rules {
    /* For a kernel's pointer to `target`, into one of the call's arrays. */
    hr_status (*check_pointer)(const struct hri_call *call, const hri_ctype *target,
                               const char *address);
    /* The stream that the code would find by itself. */
    void *(*current_stream)(int gpu);
    /* False leaves the launch out, as a trace's rehearsal does. */
    bool (*admits_launch)(const char *symbol, void **values);
} hri_launch_rules;

typedef struct hri_call {
    const hri_signature *signature;
    void **values; /* points to each argument, as cuLaunchKernel wants */
    void *result;
    hri_call_array *arrays, **last_array;
    bool has_raw_address;         /* a pointer was passed whose extent is unknown */
    const char *in_fortran_order; /* the name of such an array, if there is one */
    int gpu;                      /* where it runs, or until then HRI_UNCHOSEN */
    void *stream;                 /* what the work is ordered on; the caller sets both */
    int fault_record; /* see fault/guard/incident.h; -1 unless a host function has faulted */

    const hri_launch_rules *rules; /* NULL, except in a PyTorch extension */

    hri_bounds_mode bounds;
    bool checked, zoned; /* see fault/checked.h; the caller sets them */
    struct hri_shadow *shadows;
    char *warning; /* or NULL */

    struct hri_overflow *overflow;
    size_t used;
    _Alignas(64) char scratch[8192];
} hri_call;

/* Makes zeroed room for the arguments and the result. hri_call_end is due even if this fails. */
HRI_EXPORT hr_status hri_call_begin(hri_call *call, const hri_signature *signature);
HRI_EXPORT void hri_call_end(hri_call *call);

/* Zeroed memory that lasts as long as the call; or NULL, with a message. */
HRI_EXPORT void *hri_call_allocate(hri_call *call, size_t bytes, size_t alignment);

/* The array that holds `address`, or else one that ends there; or NULL. Async-signal-safe. */
HRI_EXPORT const hri_call_array *hri_call_array_at(const hri_call *call, const void *address);
