/* Python objects to C values and back, by the argument rules. */
#pragma once

#include "ext/call/context.h"
#include "ext/call/objects.h"

static inline char *hrpy_address_in(const void *slot) {
    char *address;
    memcpy(&address, slot, sizeof address);
    return address;
}

static inline bool hrpy_same_type(const hri_ctype *a, const hri_ctype *b) {
    return strcmp(a->identity, b->identity) == 0 && (a->size == b->size || !a->size || !b->size);
}

/* What an object is to a pointer. */
typedef struct hrpy_span {
    enum {
        HRPY_SPAN_NONE,
        HRPY_SPAN_ARRAY,
        HRPY_SPAN_MEMORY, /* of a string or a cell */
        HRPY_SPAN_CODE,   /* a callable; it has no extent */
        HRPY_SPAN_HANDLE  /* see handles.h; it has no extent */
    } kind;
    bool any_layout;
    char *data, *begin, *end;
} hrpy_span;

/* The pointer in one cell through which the callee reaches another. */
typedef struct hrpy_link {
    const char *name;
    const hri_ctype *type;
} hrpy_link;

/* Something that must outlive the call. */
typedef struct hrpy_held {
    struct hrpy_held *next;
    PyObject *object;
    hrpy_span span;
    char *slot;        /* where span.data was stored, or NULL */
    char *before;      /* the value of a lent cell that has pointers, or NULL */
    hrpy_link link;    /* of a cell that another leads to */
    bool is_temporary; /* a cell that was made for this call */
    bool is_array;     /* `array` is open */
    hrpy_array array;
} hrpy_held;

/* A cudaStream_t that is to be the call's stream, once that is known. */
typedef struct hrpy_stream_slot {
    struct hrpy_stream_slot *next;
    void *slot;
} hrpy_stream_slot;

typedef struct hrpy_call {
    hrpy_held *held, **last_held;
    hrpy_context context;
    hrpy_stream_slot *stream_slots;
    hrpy_cell *cell;          /* set when the values are for this cell, and not for a callee */
    bool has_cells;           /* with pointers in them */
    bool lacks_sizes;         /* a stand-in's shape is not known yet */
    struct hrpy_stale *stale; /* these two are handles.c's */
    PyObject *destroyed;
    hri_call call;
} hrpy_call;

/* Ending is due even if beginning fails. */
int hrpy_call_begin(hrpy_call *call, const hri_signature *signature);
void hrpy_call_end(hrpy_call *call);

/* As hri_call_allocate. */
void *hrpy_call_allocate(hrpy_call *call, size_t bytes, size_t alignment);

/* Keeps `object` alive until the call ends. */
hrpy_held *hrpy_call_hold(hrpy_call *call, PyObject *object);

/* A place for a value. `name` lasts as long as the call. */
typedef struct hrpy_target {
    const char *name;
    const hri_ctype *type;
    hri_rule rule;
    char *slot;
} hrpy_target;

/* Opens a held array if it is not open yet, and notes whether `to` may write it. */
int hrpy_open_held(hrpy_call *call, hrpy_held *held, const hrpy_target *to);

/* Also checks it, stores its address and adds it to the call. */
int hrpy_convert_held(hrpy_call *call, hrpy_held *held, const hrpy_target *to);

int hrpy_convert(hrpy_call *call, PyObject *object, const hrpy_target *to);

/* Fills `count` values of to->type from a list or tuple. Messages number them after to->name. */
int hrpy_convert_items(hrpy_call *call, PyObject *items, Py_ssize_t count, const hrpy_target *to);

/* For pointers and references. */
int hrpy_convert_pointer(hrpy_call *call, PyObject *object, const hrpy_target *to);

/* Reads any framework's stream. */
int hrpy_read_stream(PyObject *object, const char *name, hrpy_stream *stream);

/* An int, float or complex of the same value; None if `object` is no number. */
PyObject *hrpy_as_number(PyObject *object);

/* Refuses `object`, and says what `to` takes instead. */
int hrpy_refuse_value(PyObject *object, const hrpy_target *to, const char *fix);

/* A C value as Python sees it. A pointer becomes a cell or None, and a const char * a str. Such a
 * cell keeps what it points to among the things that `call` holds, unless that is NULL. */
PyObject *hrpy_value(hrpy_call *call, const hri_ctype *type, const void *from);

/* Brings the pointees and parents of the cells that the code changed up to date, and those of each
 * temporary that is still pointed to. An exception already set stays set. */
int hrpy_settle_cells(hrpy_call *call);

/* Calls a function of handrail._call.hooks, with Py_BuildValue's format for a tuple. */
PyObject *hrpy_hook(const char *name, const char *format, ...);
