/* Linked into every library that nvcc builds, between the user's code and the CUDA runtime.
 *
 * The linker's --wrap sends the runtime calls that nvcc generates here. The shim notes what the
 * library registers, so that handrail launches the same kernels and sees the same variables as its
 * host code does, and it has every <<<>>> launch checked. core/program.h and call/intercept.h
 * describe the other side.
 *
 * A template instance that is compiled later is a library of its own, with its own runtime. CUDA
 * names a device variable by the address of a host one, which the instance shares with its module
 * (host_state.py). So a call that names one goes to the oldest library that has registered it. The
 * macro OWN names this library's search for that, and EARLIER the previous library's. */
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "allocation_shim.h"

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD_STREAM ((void *)2)
#define SYMBOL_NOT_FOUND 500
#define NOT_SUPPORTED 801

typedef struct dim3 {
    unsigned x, y, z;
} dim3;

typedef int launcher(const void *host, dim3 grid, dim3 block, void **values, size_t shared,
                     void *stream);

/* The start of a cudaLaunchConfig_t. */
typedef struct configuration {
    dim3 grid, block;
    size_t shared;
    void *stream;
} configuration;

typedef int configured_launcher(const configuration *shape, const void *host, void **values);

launcher __real_cudaLaunchKernel, __real_cudaLaunchKernel_ptsz;
__attribute__((weak)) launcher __real_cudaLaunchCooperativeKernel,
    __real_cudaLaunchCooperativeKernel_ptsz;
__attribute__((weak)) configured_launcher __real_cudaLaunchKernelExC,
    __real_cudaLaunchKernelExC_ptsz;
void __real___cudaRegisterFunction(void **module, const char *host, char *device, const char *name,
                                   int threads, void *thread, void *block, void *block_size,
                                   void *grid_size, int *warp_size);
void __real___cudaRegisterVar(void **module, char *host, char *device, const char *name,
                              int external, size_t size, int constant, int global);
void __real___cudaRegisterManagedVar(void **module, void **host, char *device, const char *name,
                                     int external, size_t size, int constant, int global);
char __cudaInitModule(void **module);
int cudaGetFuncBySymbol(void **function, const void *host);
int __real_cudaGetSymbolAddress(void **address, const void *host);
int cudaGetLastError(void);
const char *cudaGetErrorName(int error);
const char *cudaGetErrorString(int error);

/* Its fields, and the size of `room`, are those of hri_intercepted. */
typedef struct intercepted {
    void *program, **kernel;
    const char *symbol;
    dim3 grid, block;
    size_t shared;
    void *stream, **values;
    bool is_plain, is_graph_node;
    _Alignas(16) char room[4096];
} intercepted;

bool hri_intercept_launch(intercepted *launch, int *error);
void hri_intercept_end(intercepted *launch, const char *error_name, const char *error_text);
void hri_intercept_capture(void *stream, int (*end)(void *stream, void **graph));

typedef struct entry {
    struct entry *next;
    const char *name;
    const void *host;
    void **managed_in; /* the module, if this is a __managed__ variable */
    void *kernel;      /* handrail's record of it, once it has been launched */
} entry;

/* Written only while the library loads. */
static entry *entries;
static void *program;

static void note(const char *name, const void *host, void **managed_in) {
    entry *added = malloc(sizeof *added);
    if (added) {
        *added = (entry){entries, name, host, managed_in, NULL};
        entries = added;
    }
}

static const entry *named(const char *name) {
    const entry *each = entries;
    while (each && strcmp(each->name, name) != 0)
        each = each->next;
    return each;
}

static entry *at(const void *host) {
    entry *each = entries;
    while (each && each->host != host)
        each = each->next;
    return each;
}

static const char *failure(int error) {
    if (error == 0)
        return NULL;
    cudaGetLastError();
    return cudaGetErrorName(error);
}

static const char *shim_function(const char *name, void **function) {
    const entry *found = named(name);
    return failure(found ? cudaGetFuncBySymbol(function, found->host) : SYMBOL_NOT_FOUND);
}

static const char *find_variable(const void *host, void **address) {
    const entry *found = at(host);
    if (!found->managed_in)
        return failure(__real_cudaGetSymbolAddress(address, host));
    __cudaInitModule(found->managed_in);
    *address = *(void *const *)host;
    return failure(*address ? 0 : SYMBOL_NOT_FOUND);
}

/* X(name, which of its first two parameters is the variable). The stream is ignored by those that
 * take none. */
#define COPIES(X)                       \
    X(cudaMemcpyToSymbol, to)           \
    X(cudaMemcpyToSymbol_ptds, to)      \
    X(cudaMemcpyToSymbolAsync, to)      \
    X(cudaMemcpyToSymbolAsync_ptsz, to) \
    X(cudaMemcpyFromSymbol, from)       \
    X(cudaMemcpyFromSymbol_ptds, from)  \
    X(cudaMemcpyFromSymbolAsync, from)  \
    X(cudaMemcpyFromSymbolAsync_ptsz, from)

typedef int copier(void *to, const void *from, size_t bytes, size_t offset, int kind, void *stream);

#define X(name, variable) __attribute__((weak)) copier __real_##name;
COPIES(X)
#undef X

typedef struct runtime {
    const char *(*find_variable)(const void *host, void **address);
    int (*get_address)(void **address, const void *host);
#define X(name, variable) copier *name;
    COPIES(X)
#undef X
} runtime;

#define X(name, variable) __real_##name,
static const runtime own_runtime = {find_variable, __real_cudaGetSymbolAddress, COPIES(X)};
#undef X

#ifdef EARLIER
const runtime *EARLIER(const void *host);
#else
#define EARLIER(host) NULL
#endif

/* The runtime of the oldest library that has the variable, or NULL. */
EXPORTED const runtime *OWN(const void *host) {
    const runtime *older = EARLIER(host);
    return older ? older : at(host) ? &own_runtime : NULL;
}

static const runtime *runtime_for(const void *host) {
    const runtime *found = OWN(host);
    return found ? found : &own_runtime;
}

#define X(name, variable)                                                                         \
    INTERNAL int __wrap_##name(void *to, const void *from, size_t bytes, size_t offset, int kind, \
                               void *stream) {                                                    \
        return runtime_for(variable)->name(to, from, bytes, offset, kind, stream);                \
    }
COPIES(X)
#undef X

INTERNAL int __wrap_cudaGetSymbolAddress(void **address, const void *host) {
    return runtime_for(host)->get_address(address, host);
}

static const char *shim_variable(const char *name, void **address) {
    const entry *found = named(name);
    return found ? OWN(found->host)->find_variable(found->host, address)
                 : failure(SYMBOL_NOT_FOUND);
}

static void shim_clear_error(void) {
    cudaGetLastError();
}

/* An hri_shim. */
typedef struct shim {
    const char *(*function)(const char *symbol, void **function);
    const char *(*variable)(const char *symbol, void **address);
    void (*clear_error)(void);
} shim;

/* This comes before the library's constructors, which may launch kernels. */
EXPORTED void hr_shim_attach(void *owner, shim *functions) {
    program = program ? program : owner;
    *functions = (shim){shim_function, shim_variable, shim_clear_error};
}

INTERNAL void __wrap___cudaRegisterFunction(void **module, const char *host, char *device,
                                            const char *name, int threads, void *thread,
                                            void *block, void *block_size, void *grid_size,
                                            int *warp_size) {
    note(name, host, NULL);
    __real___cudaRegisterFunction(module, host, device, name, threads, thread, block, block_size,
                                  grid_size, warp_size);
}

INTERNAL void __wrap___cudaRegisterVar(void **module, char *host, char *device, const char *name,
                                       int external, size_t size, int constant, int global) {
    note(name, host, NULL);
    __real___cudaRegisterVar(module, host, device, name, external, size, constant, global);
}

INTERNAL void __wrap___cudaRegisterManagedVar(void **module, void **host, char *device,
                                              const char *name, int external, size_t size,
                                              int constant, int global) {
    note(name, host, module);
    if (!EARLIER(host)) /* Or this runtime would point the shared host variable at its own copy. */
        __real___cudaRegisterManagedVar(module, host, device, name, external, size, constant,
                                        global);
}

static void describe(intercepted *launch, const void *host, const configuration *shape,
                     void **values) {
    entry *kernel = at(host);
    memset(launch, 0, offsetof(intercepted, room));
    launch->program = program;
    launch->kernel = kernel ? &kernel->kernel : NULL;
    launch->symbol = kernel ? kernel->name : "";
    launch->grid = shape->grid;
    launch->block = shape->block;
    launch->shared = shape->shared;
    launch->stream = shape->stream;
    launch->values = values;
}

static int end(intercepted *launch, int error) {
    hri_intercept_end(launch, error ? cudaGetErrorName(error) : NULL,
                      error ? cudaGetErrorString(error) : NULL);
    return error;
}

/* One of `plain` and `configured` makes the launch. NULL stands for the stream `unnamed`. */
static int launch(launcher *plain, configured_launcher *configured, void *unnamed, const void *host,
                  const configuration *shape, void **values) {
    intercepted it;
    int error;
    describe(&it, host, shape, values);
    it.stream = it.stream ? it.stream : unnamed;
    it.is_plain = plain == __real_cudaLaunchKernel || plain == __real_cudaLaunchKernel_ptsz;
    if (!hri_intercept_launch(&it, &error))
        return error;
    return end(&it, plain ? plain(host, it.grid, it.block, it.values, it.shared, it.stream)
                          /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): one is set */
                          : configured(shape, host, it.values));
}

/* A cudaKernelNodeParams. */
typedef struct node {
    const void *host;
    dim3 grid, block;
    unsigned shared;
    void **values, **extra;
} node;

/* A graph copies a node's arguments, and so the extents too. */
#define WRAP_NODE(name, parameters, arguments)                                        \
    __attribute__((weak)) int __real_##name parameters;                               \
    INTERNAL int __wrap_##name parameters {                                           \
        if (!__real_##name || !given)                                                 \
            return __real_##name ? __real_##name arguments : NOT_SUPPORTED;           \
        intercepted it;                                                               \
        int error;                                                                    \
        node changed = *given;                                                        \
        const configuration shape = {given->grid, given->block, given->shared, NULL}; \
        describe(&it, given->host, &shape, given->values);                            \
        it.is_graph_node = true;                                                      \
        if (!hri_intercept_launch(&it, &error))                                       \
            return error;                                                             \
        changed.values = it.values;                                                   \
        given = &changed;                                                             \
        return end(&it, __real_##name arguments);                                     \
    }

WRAP_NODE(cudaGraphAddKernelNode,
          (void *made, void *graph, const void *after, size_t count, const node *given),
          (made, graph, after, count, given))
WRAP_NODE(cudaGraphKernelNodeSetParams, (void *which, const node *given), (which, given))
WRAP_NODE(cudaGraphExecKernelNodeSetParams, (void *graph, void *which, const node *given),
          (graph, which, given))

#define WRAP_LAUNCH(name, unnamed)                                                     \
    INTERNAL int __wrap_##name(const void *host, dim3 grid, dim3 block, void **values, \
                               size_t shared, void *stream) {                          \
        const configuration shape = {grid, block, shared, stream};                     \
        return launch(__real_##name, NULL, unnamed, host, &shape, values);             \
    }

#define WRAP_CONFIGURED_LAUNCH(name, unnamed)                                                 \
    INTERNAL int __wrap_##name(const configuration *shape, const void *host, void **values) { \
        return shape ? launch(NULL, __real_##name, unnamed, host, shape, values)              \
                     : __real_##name(shape, host, values);                                    \
    }

WRAP_LAUNCH(cudaLaunchKernel, NULL)
WRAP_LAUNCH(cudaLaunchKernel_ptsz, PER_THREAD_STREAM)
WRAP_LAUNCH(cudaLaunchCooperativeKernel, NULL)
WRAP_LAUNCH(cudaLaunchCooperativeKernel_ptsz, PER_THREAD_STREAM)
WRAP_CONFIGURED_LAUNCH(cudaLaunchKernelExC, NULL)
WRAP_CONFIGURED_LAUNCH(cudaLaunchKernelExC_ptsz, PER_THREAD_STREAM)

/* CUDA 13 launches through a handle that it gets here first. With the kernel's own address as the
 * handle, its launches take the same public route as those of CUDA 12. */
INTERNAL int __wrap___cudaGetKernel(const void **handle, const void *host) {
    *handle = host;
    return 0;
}

INTERNAL launcher __wrap___cudaLaunchKernel __attribute__((alias("__wrap_cudaLaunchKernel")));
INTERNAL launcher __wrap___cudaLaunchKernel_ptsz
    __attribute__((alias("__wrap_cudaLaunchKernel_ptsz")));

/* A call that is abandoned must not leave its capture open. */
#define WRAP_CAPTURE(begin, end)                                                          \
    int __real_##begin(void *stream, int mode), __real_##end(void *stream, void **graph); \
    INTERNAL int __wrap_##begin(void *stream, int mode) {                                 \
        int error = __real_##begin(stream, mode);                                         \
        if (error == 0)                                                                   \
            hri_intercept_capture(stream, __real_##end);                                  \
        return error;                                                                     \
    }                                                                                     \
    INTERNAL int __wrap_##end(void *stream, void **graph) {                               \
        hri_intercept_capture(stream, NULL);                                              \
        return __real_##end(stream, graph);                                               \
    }

WRAP_CAPTURE(cudaStreamBeginCapture, cudaStreamEndCapture)
WRAP_CAPTURE(cudaStreamBeginCapture_ptsz, cudaStreamEndCapture_ptsz)
