/* What code that was translated from PTX shares with src/cpu/machine, which runs it.
 *
 * A generic, global, constant or local address is a host address. A shared one is an offset. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Raise it with any change here. */
#define HR_CPU_ABI 2

enum {
    HR_WARP = 32,
    HR_RESERVED_SHARED = 1024, /* before the variables; cooperative groups keep state there */
    HR_SHARED_WINDOW = 228 * 1024,
};

/* Why a function has come back. From HR_MEETS on, calling it again resumes it. */
typedef enum hr_wait {
    HR_RETURNED,
    HR_EXITED,
    HR_MEETS,      /* waits for the lanes of its mask */
    HR_AT_BARRIER, /* see hr_barrier_slot */
    HR_STEPS,      /* lets the lanes that are behind it catch up, as they would on a GPU */
    HR_SPINS,      /* has read the same values twice round a loop */
    HR_LINGERS,    /* has gone round such a loop many times, and read other values */
    HR_WAIT_COUNT
} hr_wait;

/* What the lanes of a warp give and get when they meet, by slot and then by lane. */
typedef struct hr_exchange {
    uint64_t in[32][HR_WARP], out[32][HR_WARP];
    uint32_t lanes;
} hr_exchange;

typedef void hr_collective(hr_exchange *exchange);

/* A barrier takes these slots, and gives the number of true votes and then of all votes. */
typedef enum hr_barrier_slot { HR_NUMBER, HR_EXPECTED, HR_STYLE, HR_VOTE } hr_barrier_slot;
enum { HR_ALIGNED = 1, HR_ONLY_ARRIVES = 2, HR_VOTES = 4 };

typedef struct hr_thread {
    struct hr_block *block;
    hr_exchange *exchange;
    char *stack; /* its frames, with the kernel's first */
    uint32_t index, lane, id[3];
    uint32_t site; /* where it waits */
    uint32_t mask; /* whom it meets, or its position in the code when it steps */
    uint32_t patience;
    hr_collective *collective; /* or NULL */
    uint64_t seen, seen_before;
    uint8_t carry;
} hr_thread;

enum {
    HR_VOLATILE = 1, /* races with nothing */
    HR_ACQUIRES = 2,
    HR_MAY_BE_UNWRITTEN = 4,
};

typedef struct hr_access {
    uint32_t site;
    uint8_t bytes, element_bytes;
    uint8_t unused; /* a bit for each element that the kernel reads but never uses */
    uint8_t flags;
} hr_access;

/* Each checks an access, and gives its host address. `value` is what is about to be written. */
typedef struct hr_space {
    char *(*read)(hr_thread *thread, uint64_t address, hr_access access);
    char *(*write)(hr_thread *thread, uint64_t address, hr_access access, const void *value);
    char *(*update)(hr_thread *thread, uint64_t address, hr_access access);
} hr_space;

typedef enum hr_failure { HR_TRAP, HR_STACK_OVERFLOW, HR_BAD_CALL, HR_BAD_LOCAL } hr_failure;

typedef struct hr_services {
    hr_space shared, generic;
    void (*poll)(hr_thread *thread); /* does not return if the launch is to stop */
    void (*fail)(hr_thread *thread, uint32_t site, hr_failure failure) __attribute__((noreturn));
    void (*fail_assertion)(hr_thread *thread, uint32_t site, const char *text)
        __attribute__((noreturn));
    void (*fail_misaligned)(hr_thread *thread, uint64_t address, hr_access access)
        __attribute__((noreturn));
    int64_t (*nanoseconds)(void);
    int (*print)(hr_thread *thread, const char *format, const char *arguments);
    void *(*allocate)(hr_thread *thread, uint64_t bytes);
    void (*free)(hr_thread *thread, uint32_t site, void *address);

    /* cp.async. A copy lands at the last moment that it may, so that a missing wait shows. */
    void (*copy)(hr_thread *thread, uint32_t to, uint64_t from, uint32_t filled, hr_access access);
    void (*commit_copies)(hr_thread *thread);
    void (*await_copies)(hr_thread *thread, int64_t groups_left); /* -1 for the uncommitted too */
} hr_services;

typedef struct hr_block {
    hr_services services;
    const char *parameters;
    char *shared;
    const uint32_t *offsets; /* the kernel's */
    hr_thread *threads;
    uint64_t watch; /* all ones, if global memory is checked for races */
    uint64_t stack_bytes;
    uintptr_t host_stack_floor;
    uint64_t grid_number, grid_workspace;
    uint32_t id[3], shape[3], grid[3];
    uint32_t dynamic_shared_bytes, shared_bytes, worker, workers;
    int32_t fuel; /* the calls that may be made before the next poll */
} hr_block;

/* A frame starts with a uint32_t that says where to resume, and 0 is the beginning. */
typedef hr_wait hr_function(hr_thread *thread, char *frame);

typedef struct hr_region {
    const char *name;
    uint32_t offset, bytes;
} hr_region;

typedef struct hr_site {
    const char *file;
    uint32_t line;
} hr_site;

typedef struct hr_variable {
    const char *symbol, *name;
    void *address;
    uint64_t bytes;
} hr_variable;

typedef struct hr_kernel {
    const char *symbol, *name;
    const char *refusal; /* if so, nothing below is set */
    hr_function *resume;
    /* A quicker way, or NULL. It looks for no races, and needs the argument at each offset of
     * `aligned` to be a multiple of those bytes. */
    void (*run_block)(hr_block *block);
    const hr_region *aligned;
    const hr_site *sites;
    const hr_variable *variables;
    const hr_region *parameters, *shared; /* each list ends with a NULL name */
    const uint32_t *offsets;              /* of the shared variables that functions use */
    uint32_t parameter_bytes, most_threads;
    uint32_t static_shared_bytes; /* with the padding before the dynamic ones */
    uint64_t stack_bytes;
    bool recurses, spins;
    bool returns_early; /* its source has a return, so a barrier need not wait for all threads */
} hr_kernel;

/* The one export, under the name hr_cpu_library. Each list ends with a NULL symbol. */
typedef struct hr_library {
    uint32_t abi;
    bool needs_avx2;
    const hr_kernel *kernels;
    const hr_variable *variables;
} hr_library;
