/* The part of cuBLASLt that handrail uses. It has kernels only for leading dimensions that are
 * multiples of 8, so that the way round a missing kernel gets used too. */
#include "fake_cuda/cublas/gemm.h"

#include <string.h>

/* An operation, a layout or a preference. */
typedef struct descriptor {
    fake_object object;
    int compute, op[2];
    int type, rows, cols, leading;
    uint64_t workspace_bytes;
    uint32_t schemes;
} descriptor;

#define ENTER(name, kind, handle)                     \
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);       \
    descriptor *const name = fake_find(kind, handle); \
    if (!(name))                                      \
    return CUBLAS_STATUS_INVALID_VALUE

static int create(fake_kind kind, void **handle, descriptor fields) {
    descriptor *fresh = fake_create(kind, sizeof *fresh);
    fields.object = fresh->object;
    *fresh = fields;
    fake_counts(0)->cublas_descriptors++;
    *handle = fresh->object.handle;
    return CUBLAS_STATUS_SUCCESS;
}

static int destroy(descriptor *unused) {
    fake_counts(0)->cublas_descriptors--;
    fake_destroy(&unused->object);
    return CUBLAS_STATUS_SUCCESS;
}

static int set(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (bytes != field_bytes)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulDescCreate(void **handle, int compute, int scale_type) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    if (scale_type != HRI_CUDA_R_32F)
        return CUBLAS_STATUS_INVALID_VALUE;
    return create(FAKE_LT_OPERATION, handle, (descriptor){.compute = compute});
}

int cublasLtMatmulDescSetAttribute(void *handle, int attribute, const void *value, size_t bytes) {
    ENTER(operation, FAKE_LT_OPERATION, handle);
    bool of_b = attribute == HRI_CUBLASLT_MATMUL_DESC_TRANSB;
    if (!of_b && attribute != HRI_CUBLASLT_MATMUL_DESC_TRANSA)
        return CUBLAS_STATUS_INVALID_VALUE;
    return set(&operation->op[of_b], sizeof(int), value, bytes);
}

int cublasLtMatmulDescDestroy(void *handle) {
    ENTER(operation, FAKE_LT_OPERATION, handle);
    return destroy(operation);
}

int cublasLtMatrixLayoutCreate(void **handle, int type, uint64_t rows, uint64_t cols,
                               int64_t leading) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    descriptor fields = {
        .type = type, .rows = (int)rows, .cols = (int)cols, .leading = (int)leading};
    return create(FAKE_LT_LAYOUT, handle, fields);
}

int cublasLtMatrixLayoutDestroy(void *handle) {
    ENTER(layout, FAKE_LT_LAYOUT, handle);
    return destroy(layout);
}

int cublasLtMatmulPreferenceCreate(void **handle) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    return create(FAKE_LT_PREFERENCE, handle, (descriptor){.schemes = ~0U});
}

int cublasLtMatmulPreferenceSetAttribute(void *handle, int attribute, const void *value,
                                         size_t bytes) {
    ENTER(preference, FAKE_LT_PREFERENCE, handle);
    if (attribute == HRI_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(&preference->workspace_bytes, sizeof(uint64_t), value, bytes);
    if (attribute == HRI_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(&preference->schemes, sizeof(uint32_t), value, bytes);
    return CUBLAS_STATUS_INVALID_VALUE;
}

int cublasLtMatmulPreferenceDestroy(void *handle) {
    ENTER(preference, FAKE_LT_PREFERENCE, handle);
    return destroy(preference);
}

/* Fills in all but the data, if the descriptors exist and agree. */
static bool describe(const void *handle, void *const layouts[3], fake_gemm *job) {
    const descriptor *operation = fake_find(FAKE_LT_OPERATION, handle);
    fake_matrix matrices[3];
    int rows[3], cols[3];
    for (int i = 0; i < 3; i++) {
        const descriptor *layout = fake_find(FAKE_LT_LAYOUT, layouts[i]);
        if (!operation || !layout)
            return false;
        int op = i < 2 ? operation->op[i] : HRI_CUBLAS_OP_N;
        matrices[i] = (fake_matrix){NULL, layout->type, op, layout->leading, 0};
        rows[i] = op == HRI_CUBLAS_OP_N ? layout->rows : layout->cols;
        cols[i] = op == HRI_CUBLAS_OP_N ? layout->cols : layout->rows;
    }
    *job = (fake_gemm){matrices[0], matrices[1], matrices[2], rows[0],
                       cols[1],     cols[0],     .batch = 1,  .compute = operation->compute};
    return rows[1] == job->k && rows[2] == job->m && cols[2] == job->n;
}

/* An algorithm is the shape that it was chosen for, and the workspace that it then needs. */
static hri_cublas_algorithm algorithm_for(const fake_gemm *job, uint64_t workspace_bytes) {
    return (hri_cublas_algorithm){{workspace_bytes, job->m, job->n, job->k, job->a.ld, job->b.ld,
                                   job->c.ld, 2 * job->a.op + job->b.op}};
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preferred, int wanted,
                                   hri_cublas_heuristic *results, int *found) {
    ENTER(preference, FAKE_LT_PREFERENCE, preferred);
    fake_gemm job;
    if (!fake_find(FAKE_CUBLAS, handle) || !describe(operation, (void *[]){a, b, c}, &job) ||
        c != d || wanted < 1 || preference->schemes != HRI_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
        return CUBLAS_STATUS_INVALID_VALUE;
    if ((job.a.ld | job.b.ld | job.c.ld) % 8)
        return HRI_CUBLAS_STATUS_NOT_SUPPORTED;
    *results =
        (hri_cublas_heuristic){.algorithm = algorithm_for(&job, preference->workspace_bytes)};
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout,
                   const void *b, void *b_layout, const void *beta, const void *c, void *c_layout,
                   void *d, void *d_layout, const hri_cublas_algorithm *algorithm, void *workspace,
                   size_t workspace_bytes, void *stream) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    const fake_object *blas = fake_find(FAKE_CUBLAS, handle);
    fake_gemm job;
    if (!blas || !describe(operation, (void *[]){a_layout, b_layout, c_layout}, &job) || c != d ||
        c_layout != d_layout)
        return CUBLAS_STATUS_INVALID_VALUE;
    hri_cublas_algorithm expected = algorithm_for(&job, algorithm->data[0]);
    if (memcmp(algorithm, &expected, sizeof expected) != 0 || workspace_bytes < expected.data[0] ||
        ((uintptr_t)a | (uintptr_t)b | (uintptr_t)c | (uintptr_t)workspace) % 256)
        return HRI_CUBLAS_STATUS_NOT_SUPPORTED;
    job.a.data = a;
    job.b.data = b;
    job.c.data = c;
    job.workspace = workspace;
    job.workspace_bytes = workspace_bytes;
    return fake_submit_gemm(blas->context, stream, &job, alpha, beta);
}
