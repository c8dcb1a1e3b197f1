/* Every type is widened to planes of doubles, in which sums of int8 products are exact. */
#include "fake_cuda/cublas/gemm.h"
#include "fake_cuda/cublas/narrow.h"

#include <math.h>
#include <stdlib.h>

size_t fake_type_bytes(int type) {
    switch (type) {
    case HRI_CUDA_R_8I:
        return 1;
    case HRI_CUDA_R_16F:
    case HRI_CUDA_R_16BF:
        return 2;
    case HRI_CUDA_R_64F:
    case HRI_CUDA_C_32F:
        return 8;
    case HRI_CUDA_C_64F:
        return 16;
    default:
        return 4;
    }
}

static int parts_of(int type) {
    return type == HRI_CUDA_C_32F || type == HRI_CUDA_C_64F ? 2 : 1;
}

static double load_part(int type, const void *element, int part) {
    switch (type) {
    case HRI_CUDA_R_8I:
        return *(const int8_t *)element;
    case HRI_CUDA_R_32I:
        return *(const int32_t *)element;
    case HRI_CUDA_R_16F:
        return fake_half_to_float(*(const uint16_t *)element);
    case HRI_CUDA_R_16BF:
        return fake_bits_float((unsigned)*(const uint16_t *)element << 16);
    case HRI_CUDA_R_32F:
    case HRI_CUDA_C_32F:
        return ((const float *)element)[part];
    default:
        return ((const double *)element)[part];
    }
}

void fake_load(int type, const void *element, double value[2]) {
    value[0] = load_part(type, element, 0);
    value[1] = parts_of(type) == 2 ? load_part(type, element, 1) : 0;
}

static void store_part(int type, void *element, int part, double value) {
    switch (type) {
    case HRI_CUDA_R_32I:
        *(int32_t *)element = (int32_t)fmin(fmax(value, INT32_MIN), INT32_MAX);
        break;
    case HRI_CUDA_R_16F:
        *(uint16_t *)element = fake_float_to_half((float)value);
        break;
    case HRI_CUDA_R_16BF:
        *(uint16_t *)element = fake_float_to_bfloat((float)value);
        break;
    case HRI_CUDA_R_32F:
    case HRI_CUDA_C_32F:
        ((float *)element)[part] = (float)value;
        break;
    default:
        ((double *)element)[part] = value;
    }
}

/* The address of an element of op(matrix). */
static char *element_at(const fake_matrix *matrix, int item, int64_t row, int64_t column) {
    int64_t index =
        matrix->op == HRI_CUBLAS_OP_N ? row + column * matrix->ld : column + row * matrix->ld;
    return (char *)matrix->data +
           (item * matrix->stride + index) * (int64_t)fake_type_bytes(matrix->type);
}

static bool reach(const char *who, const fake_matrix *matrix, int item, int rows, int columns) {
    const char *first = element_at(matrix, item, 0, 0);
    const char *last = element_at(matrix, item, rows - 1, columns - 1);
    return fake_reach(who, first, (size_t)(last - first) + fake_type_bytes(matrix->type), false);
}

/* Returns op(matrix), column-major: the real plane, then any imaginary one. */
static double *widen(const fake_matrix *matrix, int item, int rows, int columns, bool tf32) {
    int parts = parts_of(matrix->type);
    double *planes = fake_calloc(sizeof *planes * rows * columns * parts), *next = planes;
    for (int part = 0; part < parts; part++)
        for (int column = 0; column < columns; column++)
            for (int row = 0; row < rows; row++) {
                double value = load_part(matrix->type, element_at(matrix, item, row, column), part);
                if (tf32 && !isnan(value))
                    value =
                        fake_bits_float(fake_round_off(fake_float_bits((float)value), 13) << 13);
                *next++ = part && matrix->op == CUBLAS_OP_C ? -value : value;
            }
    return planes;
}

enum { COLUMNS = 16, TERMS = 8 }; /* at a time, so that a is read from the cache */

/* sums += sign a x, for n columns. The terms are added in order. */
#if defined(__x86_64__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default")))
#endif
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
accumulate(double *restrict sums, double sign, const double *a, const double *x, size_t m, size_t n,
           size_t k) {
    size_t p = 0;
    for (; p + TERMS <= k; p += TERMS)
        for (size_t j = 0; j < n; j++)
            for (size_t i = 0; i < m; i++) {
                double sum = sums[j * m + i];
                for (size_t q = 0; q < TERMS; q++)
                    sum += a[(p + q) * m + i] * (sign * x[j * k + p + q]);
                sums[j * m + i] = sum;
            }
    for (; p < k; p++)
        for (size_t j = 0; j < n; j++)
            for (size_t i = 0; i < m; i++)
                sums[j * m + i] += a[p * m + i] * (sign * x[j * k + p]);
}

/* result += scale value, where a real scale leaves an infinite value's other part alone. */
static void add_scaled(double result[2], const double scale[2], const double value[2]) {
    result[0] += scale[0] * value[0] - (scale[1] != 0 ? scale[1] * value[1] : 0);
    result[1] += scale[0] * value[1] + (scale[1] != 0 ? scale[1] * value[0] : 0);
}

static void update(const fake_gemm *job, void *element, const double sum[2]) {
    double result[2] = {0, 0}, old[2];
    add_scaled(result, job->alpha, sum);
    if (job->beta[0] != 0 || job->beta[1] != 0) {
        fake_load(job->c.type, element, old);
        add_scaled(result, job->beta, old);
    }
    for (int part = 0; part < parts_of(job->c.type); part++)
        store_part(job->c.type, element, part, result[part]);
}

static void multiply(const fake_gemm *job, int item, int depth) {
    size_t m = (size_t)job->m, n = (size_t)job->n, k = (size_t)depth;
    bool tf32 = job->compute == HRI_CUBLAS_COMPUTE_32F_FAST_TF32;
    double *a = widen(&job->a, item, job->m, depth, tf32);
    double *b = widen(&job->b, item, depth, job->n, tf32);
    double *real = fake_calloc(2 * m * COLUMNS * sizeof *real), *imaginary = real + m * COLUMNS;
    for (size_t first = 0; first < n; first += COLUMNS) {
        const size_t count = n - first < COLUMNS ? n - first : COLUMNS;
        const double *x = b + first * k;
        accumulate(real, 1, a, x, m, count, k);
        if (parts_of(job->a.type) == 2) {
            accumulate(real, -1, a + m * k, x + k * n, m, count, k);
            accumulate(imaginary, 1, a + m * k, x, m, count, k);
            accumulate(imaginary, 1, a, x + k * n, m, count, k);
        }
        for (size_t column = 0, at = 0; column < count; column++)
            for (size_t row = 0; row < m; row++, at++) {
                update(job, element_at(&job->c, item, (int64_t)row, (int64_t)(first + column)),
                       (double[2]){real[at], imaginary[at]});
                real[at] = imaginary[at] = 0;
            }
    }
    free(a);
    free(b);
    free(real);
}

void fake_run_gemm(void *payload) {
    const fake_gemm *job = payload;
    if (job->workspace_bytes &&
        !fake_reach("a GEMM's workspace", job->workspace, job->workspace_bytes, false))
        return;
    int depth = job->alpha[0] != 0 || job->alpha[1] != 0 ? job->k : 0;
    for (int item = 0; item < job->batch; item++) {
        if (depth && (!reach("a GEMM's A", &job->a, item, job->m, depth) ||
                      !reach("a GEMM's B", &job->b, item, depth, job->n)))
            return;
        if (!reach("a GEMM's C", &job->c, item, job->m, job->n))
            return;
        multiply(job, item, depth);
    }
}
