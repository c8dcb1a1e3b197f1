/* What passes between the host and the bounds checks in a kernel. The code in the kernel is written
 * by _compile/bounds, whose layout.py and report.py use these layouts. */
#pragma once

#include <stdatomic.h>

#include "core/status.h"

/* No array lies below this. A pointer of unknown extent is checked against it alone. */
#define HRI_LOWEST_ADDRESS (INT64_C(1) << 20)
#define HRI_ANY_SIZE (INT64_C(1) << 62)
#define HRI_TABLE_ROOM 16
#define HRI_REPORT_SLOTS 8

/* The bytes that a pointer may reach. */
typedef struct hri_region {
    int64_t from; /* the pointer; in a table, the least one that this extent is for */
    int64_t begin, size;
    int64_t lead; /* of those bytes, how many lie before the array that is named */
    uint32_t element_size;
    char name[28]; /* it may be cut short, or empty, and needs no terminator */
} hri_region;

/* One thread's first failure. */
typedef struct hri_failure {
    uint64_t rank; /* the highest is the first thread of the first launch */
    hri_region extent;
    uint32_t function, site, value[2], dynamic_shared, block[3], thread[3], unused[3];
} hri_failure;

/* Where the threads of one kernel report. A thread that outranks all so far takes a slot. */
typedef struct hri_record {
    uint64_t best;
    uint64_t failed_launch;
    uint64_t slots_taken;
    hri_failure slots[HRI_REPORT_SLOTS];
} hri_record;

/* The start of a checked kernel's last parameter. After it come an extent for each of the kernel's
 * pointers, their limits, and perhaps room for the table. */
typedef struct hri_bounds_head {
    hri_record *record;
    uint64_t launch;      /* a serial number, in the top 24 bits */
    atomic_uint *flag;    /* host memory that a report sets */
    uint64_t table;       /* extents in order of `from`: their address, or their offset in this */
    uint64_t table_count; /* at least 1, if the kernel reads pointers from memory */
} hri_bounds_head;

typedef enum hri_lookups { HRI_NO_LOOKUPS, HRI_GLOBAL_LOOKUPS, HRI_ANY_LOOKUPS } hri_lookups;

typedef struct hri_bounds_pointer {
    int64_t parameter, offset;
    int64_t is_sure; /* otherwise it may be a number */
} hri_bounds_pointer;

/* Asks for the least and the greatest value at which the bytes from `low` to `high` are in range.
 * With no scale, the value is an address. With one, it is a 32-bit index from the pointer. */
typedef struct hri_bounds_limits {
    int64_t at; /* where the two go */
    int64_t extent, low, high, alignment, scale, is_signed;
} hri_bounds_limits;

typedef struct hri_bounds_layout {
    int64_t size, parameter_count, pointer_count, limit_count, lookups;
    hri_bounds_pointer pointers[]; /* and then the limits */
} hri_bounds_layout;

/* A kernel's checks for one architecture. */
typedef struct hri_checks {
    int architecture;
    const hri_bounds_layout *layout; /* NULL if it has none */
    void *description;               /* its owner's, for explaining a report */
} hri_checks;

/* A failure that the host has collected. */
typedef struct hri_report {
    struct hri_report *next;
    const hri_checks *checks; /* NULL if only the flag is left, as after a reset */
    const void *thread;       /* the one that is to raise it, or NULL for any */
    hri_failure failure;
} hri_report;

/* Keeps the record's best failure, if it has one. With `is_own`, it is for this thread to raise. */
void hri_reports_add(const hri_checks *checks, const hri_record *record, bool is_own);

/* Keeps a failure of which nothing more is known. */
HRI_EXPORT void hri_reports_add_unknown(void);

/* Whether any is kept. This is one load. */
HRI_EXPORT bool hri_reports_kept(void);

/* Gives this thread's next one, if there is one. */
HRI_EXPORT bool hri_reports_take(hri_report *report);
