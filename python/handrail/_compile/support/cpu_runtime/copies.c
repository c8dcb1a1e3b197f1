/* Copies and fills. Each is checked against the array or allocation that it starts in. */
#include "runtime.h"

/* The same function under its other names. Those with a stream ignore it. */
#define EVERY_FORM(name) ALSO(name, _ptds) ALSO(name, Async) ALSO(name, Async_ptsz)

/* One side of a copy: layers of rows. */
typedef struct region {
    char *begin;
    size_t pitch, layer_pitch;
} region;

static cudaError_t check(const char *function, region side, struct cudaExtent extent,
                         bool writing) {
    size_t rows, layers, bytes;
    REQUIRE(side.begin, cudaErrorInvalidValue);
    REQUIRE(side.pitch >= extent.width, cudaErrorInvalidPitchValue);
    REQUIRE(!__builtin_mul_overflow(side.pitch, extent.height - 1, &rows) &&
                !__builtin_mul_overflow(side.layer_pitch, extent.depth - 1, &layers) &&
                !__builtin_add_overflow(rows, layers, &bytes) &&
                !__builtin_add_overflow(bytes, extent.width, &bytes),
            cudaErrorInvalidValue);
    REQUIRE(hri_runtime_may_access(function, side.begin, bytes, writing), cudaErrorInvalidValue);
    return cudaSuccess;
}

static bool is_empty(struct cudaExtent extent) {
    return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

static char *row_of(region side, struct cudaExtent extent, size_t row) {
    return side.begin + row / extent.height * side.layer_pitch + row % extent.height * side.pitch;
}

static cudaError_t copy(const char *function, region to, region from, struct cudaExtent extent,
                        enum cudaMemcpyKind kind) {
    REQUIRE((unsigned)kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
    if (is_empty(extent))
        return cudaSuccess;
    TRY(check(function, from, extent, false));
    TRY(check(function, to, extent, true));
    for (size_t row = 0; row < extent.height * extent.depth; row++)
        memmove(row_of(to, extent, row), row_of(from, extent, row), extent.width);
    return cudaSuccess;
}

static cudaError_t fill(const char *function, region to, int value, struct cudaExtent extent) {
    if (is_empty(extent))
        return cudaSuccess;
    TRY(check(function, to, extent, true));
    for (size_t row = 0; row < extent.height * extent.depth; row++)
        memset(row_of(to, extent, row), value, extent.width);
    return cudaSuccess;
}

static cudaError_t copy_bytes(const char *function, void *to, const void *from, size_t bytes,
                              enum cudaMemcpyKind kind) {
    return copy(function, (region){to, bytes}, (region){(char *)from, bytes},
                (struct cudaExtent){bytes, 1, 1}, kind);
}

static region region_at(struct cudaPitchedPtr whole, struct cudaPos at) {
    const size_t layer = whole.pitch * whole.ysize,
                 offset = at.z * layer + at.y * whole.pitch + at.x;
    return (region){whole.ptr ? (char *)whole.ptr + offset : NULL, whole.pitch, layer};
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    return copy_bytes(__func__, to, from, bytes, kind);
}

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device,
                           size_t bytes) {
    REQUIRE(to_device == 0 && from_device == 0, cudaErrorInvalidDevice);
    return copy_bytes(__func__, to, from, bytes, cudaMemcpyDefault);
}

cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width, size_t height, enum cudaMemcpyKind kind) {
    return copy(__func__, (region){to, to_pitch}, (region){(char *)from, from_pitch},
                (struct cudaExtent){width, height, 1}, kind);
}

cudaError_t cudaMemcpy3D(const struct cudaMemcpy3DParms *given) {
    REQUIRE(given, cudaErrorInvalidValue);
    return copy(__func__, region_at(given->dstPtr, given->dstPos),
                region_at(given->srcPtr, given->srcPos), given->extent, given->kind);
}

cudaError_t cudaMemset(void *to, int value, size_t bytes) {
    return fill(__func__, (region){to, bytes}, value, (struct cudaExtent){bytes, 1, 1});
}

cudaError_t cudaMemset2D(void *to, size_t pitch, int value, size_t width, size_t height) {
    return fill(__func__, (region){to, pitch}, value, (struct cudaExtent){width, height, 1});
}

cudaError_t cudaMemset3D(struct cudaPitchedPtr to, int value, struct cudaExtent extent) {
    return fill(__func__, region_at(to, (struct cudaPos){0}), value, extent);
}

static cudaError_t part_of(const void *symbol, size_t offset, size_t bytes, char **address) {
    size_t size;
    TRY(handrail_find_variable(symbol, address, &size));
    REQUIRE(offset <= size && bytes <= size - offset, cudaErrorInvalidValue);
    *address += offset;
    return cudaSuccess;
}

cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *from, size_t bytes, size_t offset,
                               enum cudaMemcpyKind kind) {
    char *to;
    TRY(part_of(symbol, offset, bytes, &to));
    return copy_bytes(__func__, to, from, bytes, kind);
}

cudaError_t cudaMemcpyFromSymbol(void *to, const void *symbol, size_t bytes, size_t offset,
                                 enum cudaMemcpyKind kind) {
    char *from;
    TRY(part_of(symbol, offset, bytes, &from));
    return copy_bytes(__func__, to, from, bytes, kind);
}

EVERY_FORM(cudaMemcpy)
EVERY_FORM(cudaMemcpyPeer)
EVERY_FORM(cudaMemcpy2D)
EVERY_FORM(cudaMemcpy3D)
EVERY_FORM(cudaMemset)
EVERY_FORM(cudaMemset2D)
EVERY_FORM(cudaMemset3D)
EVERY_FORM(cudaMemcpyToSymbol)
EVERY_FORM(cudaMemcpyFromSymbol)
