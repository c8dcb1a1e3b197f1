/* handrail: checked GPU and CPU operators on the caller's own arrays.
 *
 * No function aborts or exits. Each returns a status, and hr_last_error() explains a failure.
 * A call refused for its arguments has written nothing. Every function may be called from any
 * thread, and leaves that thread's CUDA context as it found it. Arrays and options are borrowed
 * for the call; device memory must stay valid until the queued work has run.
 */
#ifndef HANDRAIL_H
#define HANDRAIL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HR_VERSION "0.1.0"
#define HR_API __attribute__((visibility("default")))

/* ---- Status ---- */

typedef enum hr_status {
    HR_OK = 0,
    HR_ERROR_ARGUMENT = 1,      /* refused before anything was written */
    HR_ERROR_HOST_MEMORY = 2,   /* host memory is exhausted */
    HR_ERROR_DEVICE_MEMORY = 3, /* GPU memory is exhausted */
    HR_ERROR_NO_DEVICE = 4,     /* the GPU, or a library that it needs, is missing */
    HR_ERROR_DEVICE = 5,        /* the CUDA driver reported a failure */
    HR_ERROR_LIBRARY = 6,       /* another library reported a failure */
    HR_ERROR_COMPILE = 7,       /* source code did not compile */
    HR_ERROR_MEMORY_FAULT = 8,  /* an access that would have crashed the process */
    HR_ERROR_BOUNDS = 9,        /* an access outside an array or allocation */
    HR_ERROR_CANCELLED = 10,    /* the progress callback asked to stop */
    HR_ERROR_ABORT = 11,        /* code that was called from Python tried to end the process */
    HR_ERROR_RACE = 12          /* threads of a kernel raced, or missed a barrier */
} hr_status;

/* The constant's name, such as "HR_ERROR_ARGUMENT". The string is static. */
HR_API const char *hr_status_name(hr_status status);

/* Explains this thread's latest failure. Valid until the thread's next handrail call. */
HR_API const char *hr_last_error(void);

/* The version of the library in use, which may be newer than HR_VERSION. */
HR_API const char *hr_version(void);

/* ---- Arrays: laid out as in DLPack, so a DLTensor * may be cast to an hr_array * ---- */

#define HR_MAX_RANK 32

enum { HR_CPU = 1, HR_CUDA = 2, HR_CUDA_HOST = 3, HR_CUDA_MANAGED = 13 };

typedef struct hr_device {
    int32_t type; /* HR_CPU, HR_CUDA, HR_CUDA_HOST or HR_CUDA_MANAGED */
    int32_t id;   /* the GPU's ordinal */
} hr_device;

enum { HR_INT = 0, HR_UINT = 1, HR_FLOAT = 2, HR_BFLOAT = 4, HR_COMPLEX = 5, HR_BOOL = 6 };

/* float32 is {HR_FLOAT, 32, 1}, complex64 is {HR_COMPLEX, 64, 1}, bool is {HR_BOOL, 8, 1}. */
typedef struct hr_dtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} hr_dtype;

typedef struct hr_array {
    void *data;
    hr_device device;
    int32_t ndim;
    hr_dtype dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means C order */
    uint64_t byte_offset;
} hr_array;

/* ---- Options ---- */

typedef enum hr_placement {
    HR_PLACE_AUTO = 0, /* where device operands are; host operands follow a size rule */
    HR_PLACE_CPU = 1,
    HR_PLACE_GPU = 2 /* on hr_options.gpus, with no silent fallback */
} hr_placement;

/* Called on the caller's thread. A nonzero result stops the work with HR_ERROR_CANCELLED. */
typedef int (*hr_progress)(int64_t done, int64_t total, void *user);

/* Zero is every field's default, and so is a NULL hr_options. Later releases append fields, so
 * set `size`:  hr_options options = {.size = sizeof options};  */
typedef struct hr_options {
    size_t size;
    void *stream; /* the cudaStream_t that device operands are ordered on */
    hr_placement placement;
    int32_t gpu_count; /* 0 with HR_PLACE_GPU: the operands' GPU, or else the current one */
    const int32_t *gpus;
    size_t memory_limit; /* cap on the bytes taken on each GPU; 0 for none */
    hr_progress progress;
    void *progress_user;
    int32_t allow_tf32; /* lets float32 and complex64 products on a GPU use TF32 */
    /* A product reads a, or b, as its complex conjugate. */
    int32_t conjugate_a, conjugate_b;
    /* If set, a product of host operands moves to the CPU when its GPU is missing or fails before
     * the output is touched, even under HR_PLACE_GPU. This is told why, on the caller's thread. */
    void (*on_fallback)(const char *reason);
} hr_options;

/* ---- Operators. With only device operands, work is queued on options->stream.
 *      With any host operand, it is complete on return. ---- */

/* out = a @ b with NumPy's rules. out's dtype selects the result type; out may overlap a or b. */
HR_API hr_status hr_matmul(const hr_array *a, const hr_array *b, const hr_array *out,
                           const hr_options *options);

/* Describes the result of a @ b: sets result->ndim and ->dtype and fills result->shape, which
 * must have room for HR_MAX_RANK values. `dtype` requests a result type, or is NULL. */
HR_API hr_status hr_matmul_result(const hr_array *a, const hr_array *b, const hr_dtype *dtype,
                                  hr_array *result);

/* Its value is integer + real + imag * i; set the fields that you need. */
typedef struct hr_scalar {
    double real;
    double imag;
    int64_t integer;
} hr_scalar;

/* c = alpha * (a @ b) + beta * c. With beta 0, c is not read; with alpha 0, a and b are not. */
HR_API hr_status hr_gemm(const hr_array *a, const hr_array *b, const hr_array *c, hr_scalar alpha,
                         hr_scalar beta, const hr_options *options);

typedef enum hr_stencil { HR_SOBEL = 0, HR_SCHARR = 1, HR_CENTRAL = 2 } hr_stencil;
typedef enum hr_combine { HR_COMBINE_MAX = 0, HR_COMBINE_LUMA, HR_COMBINE_DIZENZO } hr_combine;
typedef enum hr_border { HR_REPLICATE = 0, HR_REFLECT101 = 1 } hr_border;

typedef struct hr_gradient_spec {
    hr_stencil kernel;
    hr_combine combine;
    hr_border border;
    int32_t channel_axis; /* counts from the end if negative: -1 for NHWC, -3 for NCHW */
} hr_gradient_spec;

/* The colour gradient of (N,H,W,C) or (H,W,C) images, into three (N,H,W) or (H,W) arrays.
 * A NULL spec means Sobel, the strongest channel, replicated borders and channels last. */
HR_API hr_status hr_rgb_gradient(const hr_array *images, const hr_array *ix, const hr_array *iy,
                                 const hr_array *magnitude, const hr_gradient_spec *spec,
                                 const hr_options *options);

/* Describes each of the three results, as hr_matmul_result does. */
HR_API hr_status hr_rgb_gradient_result(const hr_array *images, const hr_gradient_spec *spec,
                                        hr_array *result);

/* The derivative of a loss with respect to float images, from its derivatives with respect to the
 * three results. All five arrays have one type. The same input always gives the same bits. */
HR_API hr_status hr_rgb_gradient_backward(const hr_array *images, const hr_array *d_ix,
                                          const hr_array *d_iy, const hr_array *d_magnitude,
                                          const hr_array *d_images, const hr_gradient_spec *spec,
                                          const hr_options *options);

/* Gives cached device and pinned memory back, after waiting for the work that uses it. */
HR_API hr_status hr_release_workspace(void);

/* ---- Element access ---- */

/* Copy `bytes` from src to dst, wherever each lives, after all the work queued on their GPU.
 * The copy is complete on return. A range that leaves its device allocation gives
 * HR_ERROR_BOUNDS, and an address that is not mapped gives HR_ERROR_MEMORY_FAULT. */
HR_API hr_status hr_read(void *dst, const void *src, size_t bytes);
HR_API hr_status hr_write(void *dst, const void *src, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
