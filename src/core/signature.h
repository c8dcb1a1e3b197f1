/* A function as the compiler saw it, with what its user has declared about it. These are plain,
 * immutable data, owned by whoever built them. ext/call/signature.c builds them. */
#pragma once

#include "core/types.h"

typedef enum hri_kind {
    HRI_KIND_VOID,
    HRI_KIND_NUMBER, /* enums too */
    HRI_KIND_POINTER,
    HRI_KIND_REFERENCE,
    HRI_KIND_STREAM,
    HRI_KIND_ARRAY,
    HRI_KIND_STRUCT,
    HRI_KIND_OPAQUE,     /* of unknown size */
    HRI_KIND_UNSUPPORTED /* with no conversion */
} hri_kind;

typedef struct hri_ctype hri_ctype;

typedef struct hri_field {
    const char *name;
    const hri_ctype *type;
    size_t offset;
} hri_field;

struct hri_ctype {
    hri_kind kind;
    const char *spelling; /* as in the source */
    const char *identity; /* without typedefs and qualifiers */
    size_t size, alignment;
    bool is_const;
    bool has_pointers; /* it is a pointer, reference or stream, or has one in it */
    bool has_dtype;    /* a number, or an array or struct that is all numbers of one type */
    bool has_union;    /* some of its fields share bytes */
    hri_type dtype;
    const hri_ctype *target; /* of a pointer or reference; an array's element */
    size_t length;           /* an array's elements, or a struct's fields */
    const hri_field *fields;
};

typedef enum hri_access { HRI_UNDECLARED, HRI_READS, HRI_WRITES } hri_access;
typedef enum hri_residence { HRI_ANYWHERE, HRI_ON_DEVICE, HRI_ON_HOST } hri_residence;

/* How many of its target a pointer needs. */
typedef struct hri_size {
    const char *text;
    const struct hri_formula *least;
    bool allows_null;
} hri_size;

typedef struct hri_choice {
    int64_t key;
    const hri_ctype *type;
} hri_choice;

/* What a prototype cannot say about a pointer. Zero says nothing. */
typedef struct hri_rule {
    hri_access access;
    hri_residence residence;
    bool is_typed; /* a void *, whose type other arguments choose */
} hri_rule;

static inline bool hri_may_write(const hri_ctype *target, hri_rule rule) {
    return rule.access ? rule.access == HRI_WRITES : !target->is_const;
}

typedef struct hri_parameter {
    const char *name;
    const hri_ctype *type;
    hri_rule rule;
    const hri_size *sizes;         /* all of them hold */
    const struct hri_formula *key; /* if it is typed, among the choices */
    const hri_choice *choices;
    size_t size_count, choice_count;
    void *omitted; /* the binding's object for its default argument, or NULL */
} hri_parameter;

typedef struct hri_signature {
    const char *name;
    const char *declaration;
    const hri_ctype *result;
    const hri_parameter *parameters;
    size_t count;
    bool is_kernel;
    bool is_for_cpu;     /* its kernels run there, so its device memory is host memory */
    bool is_bound;       /* a library's, from its header */
    bool destroys;       /* the handle that is its one parameter, unless it fails */
    bool returns_status; /* any result but `success` is a failure */
    int64_t success;
    const struct hri_formula *column_major; /* whether it takes Fortran order; NULL for never */
} hri_signature;
