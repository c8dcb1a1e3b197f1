/* What the parts of the fake share. One lock guards all of it, and queued work runs under that
 * lock, host functions excepted. The exported functions are those that cuBLAS and NVRTC use. */
#ifndef FAKE_STATE_H
#define FAKE_STATE_H

#include "fake_cuda/api.h"

#include <pthread.h>
#include <stdbool.h>

#define FAKE_TRY(call)        \
    do {                      \
        int failure = (call); \
        if (failure)          \
            return failure;   \
    } while (0)

/* control.c: the lock, injected failures and counters */

enum { FAKE_MAX_DEVICES = 16 };

/* fake_cuda.h explains these. */
typedef struct fake_counters {
    int64_t launches, gemms, bytes_to_device, bytes_to_host, bytes_on_device, pageable_bytes;
    int64_t peak_device_bytes, waits, injected_failures;
    /* A reset keeps the rest. */
    int64_t device_bytes, reserved_bytes, pinned_bytes, streams, events, modules, cublas_handles,
        cublas_descriptors;
    int64_t queued, nvrtc_programs, initialized;
} fake_counters;

FAKE_EXPORT fake_counters *fake_counts(int device);
size_t fake_capacity(int device);
void fake_record_launch(const fake_cuda_launch *launch);
extern pthread_mutex_t fake_lock;

/* Gives the running work's context a sticky error, and describes it. */
__attribute__((format(printf, 2, 3))) void fake_fault(int error, const char *format, ...);

/* Takes the lock, counts the call, and returns the failure injected into it, if any. */
FAKE_EXPORT int fake_enter(const char *name, int out_of_memory);
FAKE_EXPORT void fake_leave(const int *unused);

/* Opens an entry point, and holds the lock until it returns. */
#define FAKE_ENTER(out_of_memory)                                                            \
    __attribute__((cleanup(fake_leave))) int injected = fake_enter(__func__, out_of_memory); \
    FAKE_TRY(injected)

/* Opens a driver entry point that needs cuInit, or also a healthy current context. */
#define FAKE_ENTER_DRIVER()               \
    FAKE_ENTER(CUDA_ERROR_OUT_OF_MEMORY); \
    FAKE_TRY(fake_check_driver())
#define FAKE_ENTER_CONTEXT()              \
    FAKE_ENTER(CUDA_ERROR_OUT_OF_MEMORY); \
    FAKE_TRY(fake_check_context())

/* context.c: devices and contexts */

typedef struct fake_context {
    struct fake_context *next;
    int device;
    int error; /* sticky */
    bool destroyed;
    unsigned long long id; /* new each time that a primary context is made again */
} fake_context;

extern _Thread_local bool fake_in_host_function;
int fake_check_driver(void);
int fake_check_device(int device);
FAKE_EXPORT int fake_check_context(void);
FAKE_EXPORT fake_context *fake_current(void);
void fake_clear_errors(void);

/* objects.c: handles, which are never reused, so that a stale one is always refused */

typedef enum fake_kind {
    FAKE_STREAM,
    FAKE_EVENT,
    FAKE_GRAPH,
    FAKE_EXECUTABLE,
    FAKE_POOL,
    FAKE_MODULE,
    FAKE_FUNCTION,
    FAKE_CUBLAS,
    FAKE_LT_OPERATION,
    FAKE_LT_LAYOUT,
    FAKE_LT_PREFERENCE,
    FAKE_PROGRAM,
    FAKE_KINDS
} fake_kind;

/* The first member of everything that has a handle. */
typedef struct fake_object {
    struct fake_object *next;
    void *handle;
    fake_kind kind;
    fake_context *context; /* current at its creation */
} fake_object;

/* Zeroed memory for the fake's own records. Aborts if there is none. */
FAKE_EXPORT void *fake_calloc(size_t bytes);

FAKE_EXPORT void *fake_create(fake_kind kind, size_t bytes);
FAKE_EXPORT void *fake_find(fake_kind kind, const void *handle);
FAKE_EXPORT void fake_destroy(fake_object *object);
void *fake_newest(fake_kind kind);

/* Makes the handles of what belongs to a context stale. */
void fake_void_objects(const fake_context *context);

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration
#define FAKE_EACH(type, item, kind) \
    for (type *item = fake_newest(kind); (item); (item) = (void *)(item)->object.next)
// NOLINTEND(bugprone-macro-parentheses)

/* queue.c: deferred work */

/* Stands for the work of a stream up to a ticket. Zeros stand for none. */
typedef struct fake_mark {
    void *stream;
    uint64_t ticket;
} fake_mark;

typedef struct fake_work {
    struct fake_work *next;
    uint64_t ticket;
    fake_mark after;
    void (*run)(void *payload);
    size_t bytes;
    max_align_t payload[]; /* plain data, since graphs copy it */
} fake_work;

typedef struct fake_queue {
    fake_work *head, *tail;
} fake_queue;

typedef struct fake_graph {
    fake_object object;
    fake_queue queue;
    void *origin; /* the stream that began the capture, until that ends */
    pthread_t thread;
    int mode;
    bool invalid;
} fake_graph;

typedef struct fake_stream {
    fake_object object;
    fake_queue queue;
    void *alias; /* FAKE_STREAM_LEGACY or FAKE_STREAM_PER_THREAD, for a default stream */
    pthread_t thread;
    unsigned long long id; /* given on first request */
    bool blocking, destroyed, busy;
    fake_graph *capture;
    uint64_t captured, joined; /* how much work it has captured, and how much of that is awaited */
} fake_stream;

/* Queues `run` on a copy of the payload, or adds that to the stream's capture. */
FAKE_EXPORT void fake_enqueue(fake_stream *stream, void (*run)(void *), const void *payload,
                              size_t bytes);
void fake_enqueue_wait(fake_stream *stream, fake_mark mark);
void fake_append(fake_queue *queue, void (*run)(void *), const void *payload, size_t bytes);

/* All that a wait for the stream would wait for. */
fake_mark fake_mark_stream(fake_stream *stream);

/* Runs one piece of work that `mark` depends on, or returns false if there is none left. These
 * three may drop the lock, so handles must be looked up again afterwards. */
bool fake_step(fake_mark mark);
void fake_finish(fake_mark mark);
void fake_finish_context(const fake_context *context);

/* The context of the work that is running. */
fake_context *fake_running(void);

/* stream.c: streams and events */

int fake_find_stream(void *handle, fake_stream **stream);

/* Finds a stream of the current context that can take work. */
FAKE_EXPORT int fake_open_stream(void *handle, fake_stream **stream);

/* graph.c: the rules of capture */

/* Invalidates a capture, and returns `error`. */
int fake_spoil(fake_graph *capture, int error);

/* Refuses a call that may synchronise, if a capture forbids those on this thread. */
FAKE_EXPORT int fake_check_unsafe_call(void);

/* memory.c: allocations */

typedef enum fake_space { FAKE_DEVICE, FAKE_MANAGED, FAKE_PINNED, FAKE_REGISTERED } fake_space;

typedef struct fake_block {
    struct fake_block *next;
    char *start;
    size_t bytes;
    fake_space space;
    int device;
    struct fake_pool *pool;
    bool freed;     /* as the host sees it */
    bool usable;    /* as running work sees it */
    bool captured;  /* a graph allocates it afresh at each launch */
    bool exposed;   /* to the work that is running */
    bool borrowed;  /* its memory is a module's or the host's, with no mapping of its own */
    bool uncounted; /* a variable, or what a kernel allocated */
    bool retired;   /* only its addresses are kept */
} fake_block;

/* Maps a block, which fake_activate makes usable and fills with garbage. NULL on failure. */
fake_block *fake_map(fake_space space, int device, void *borrowed, size_t bytes);
void fake_activate(fake_block *block);
void fake_retire(fake_block *block);
void fake_fill_garbage(void *start, size_t bytes);

/* The block at or just around an address, even a recently freed one, or NULL. */
fake_block *fake_block_near(const void *address);
/* A block that is not freed, and that a reset of its device frees; or NULL. */
fake_block *fake_block_of_context(int device);
bool fake_any_block_starts_in(const void *address, size_t bytes);
bool fake_block_holds(const fake_block *block, const void *address, size_t bytes);

/* Lets running work touch a range until fake_conceal, or faults in the name of `who` and returns
 * NULL. Only copies reach `any_device`. */
FAKE_EXPORT fake_block *fake_reach(const char *who, const void *address, size_t bytes,
                                   bool any_device);
void fake_expose(fake_block *block);
void fake_conceal(void);

/* allocate.c: the allocation calls, and pools */

int fake_allocate(fake_space space, size_t bytes, void **address);
void fake_free(fake_block *block);

/* Trims each pool to its release threshold, as a synchronisation does. */
void fake_trim_pools(void);

#endif
