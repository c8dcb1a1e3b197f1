/* hr_options' conjugation, in the cases that BLAS cannot state: batches, mixed types and gaps. */
#include <complex.h>
#include <string.h>

#include "c/check.h"
#include "handrail.h"
#include "ops/matmul/cuda/tile.h"

enum { BATCH = 2, MOST = 24 };

static const hr_dtype complex64 = {HR_COMPLEX, 64, 1}, complex128 = {HR_COMPLEX, 128, 1};
static const hr_device cpu = {HR_CPU, 0};

/* Only every other element of a's rows counts. */
static float complex a[BATCH][MOST][MOST][2];
static double complex b[MOST][MOST], c[BATCH][MOST][MOST];
static float complex narrow_b[MOST][MOST], narrow_c[BATCH][MOST][MOST];

static hr_status multiply(int64_t n, const hr_options *options) {
    const int64_t row = MOST, matrix = row * row;
    int64_t shape[] = {BATCH, n, n}, spaced[] = {2 * matrix, 2 * row, 2},
            dense[] = {matrix, row, 1};
    return hr_matmul(&(hr_array){a, cpu, 3, complex64, shape, spaced, 0},
                     &(hr_array){b, cpu, 2, complex128, shape + 1, dense + 1, 0},
                     &(hr_array){c, cpu, 3, complex128, shape, dense, 0}, options);
}

/* All in complex64, which a GPU can multiply by residues. */
static hr_status multiply_narrow(int64_t n, const hr_options *options) {
    const int64_t row = MOST, matrix = row * row;
    int64_t shape[] = {BATCH, n, n}, spaced[] = {2 * matrix, 2 * row, 2},
            dense[] = {matrix, row, 1};
    hr_status status =
        hr_matmul(&(hr_array){a, cpu, 3, complex64, shape, spaced, 0},
                  &(hr_array){narrow_b, cpu, 2, complex64, shape + 1, dense + 1, 0},
                  &(hr_array){narrow_c, cpu, 3, complex64, shape, dense, 0}, options);
    for (int at = 0; at < BATCH * MOST * MOST; at++) {
        const int item = at / MOST / MOST, line = at / MOST % MOST, col = at % MOST;
        c[item][line][col] = narrow_c[item][line][col];
    }
    return status;
}

static void check_product(int n, const hr_options *options) {
    for (int at = 0; at < BATCH * n * n; at++) {
        const int item = at / n / n, row = at / n % n, col = at % n;
        double complex sum = 0;
        for (int i = 0; i < n; i++) {
            const double complex x = a[item][row][i][0], y = b[i][col];
            sum += (options->conjugate_a ? conj(x) : x) * (options->conjugate_b ? conj(y) : y);
        }
        CHECK(c[item][row][col] == sum);
    }
}

int main(void) {
    for (int at = 0; at < BATCH * MOST * MOST; at++) {
        const int row = at / MOST % MOST, col = at % MOST;
        a[at / MOST / MOST][row][col][0] = (float)(at % 7) + (float)(at % 5) * I;
        b[row][col] = (double)(at % 11) - (double)(at % 13) * I;
        narrow_b[row][col] = (float complex)b[row][col];
    }
    hri_forced_route = HRI_BY_RESIDUES;
    for (hr_placement place = HR_PLACE_CPU; place <= HR_PLACE_GPU; place++) {
        for (int variant = 0; variant < 16; variant++) {
            const int n = variant & 4 ? MOST : 3;
            const hr_options options = {.size = sizeof options,
                                        .placement = place,
                                        .conjugate_a = variant & 1,
                                        .conjugate_b = variant & 2};
            hr_status status = (variant & 8 ? multiply_narrow : multiply)(n, &options);
            if (status == HR_ERROR_NO_DEVICE || strstr(hr_last_error(), "C++ compiler")) {
                printf("skipped the GPU part: %s\n", hr_last_error());
                return 77;
            }
            CHECK_THAT(status == HR_OK, "%s", hr_last_error());
            check_product(n, &options);
        }
    }
    return 0;
}
