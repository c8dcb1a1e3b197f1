/* Failure sweeps of hr_matmul and hr_gemm, on each route. */
#include "c/check.h"
#include "c/failures/sweep.h"
#include "ops/matmul/cuda/tile.h"

/* The fake fills what it allocates, so a limit that keeps the workspace small saves much time. */
enum { ROOMY = 1 << 20 };

static const int32_t three_gpus[] = {0, 1, 2};

static hr_status matmul(const hr_array *x, const hr_options *options) {
    return hr_matmul(&x[0], &x[1], &x[2], options);
}

static hr_status gemm(const hr_array *x, const hr_options *options) {
    return hr_gemm(&x[0], &x[1], &x[2], (hr_scalar){.integer = 2}, (hr_scalar){.integer = 3},
                   options);
}

static hr_status matmul_in_place(const hr_array *x, const hr_options *options) {
    return hr_matmul(&x[0], &x[1], &x[0], options);
}

static hr_status gemm_by(hri_route route, const hr_array *x, const hr_options *options) {
    hri_forced_route = route;
    hr_status status = gemm(x, options);
    hri_forced_route = HRI_BY_BLAS;
    return status;
}

static hr_status gemm_by_limbs(const hr_array *x, const hr_options *options) {
    return gemm_by(HRI_BY_LIMBS, x, options);
}

static hr_status gemm_by_residues(const hr_array *x, const hr_options *options) {
    return gemm_by(HRI_BY_RESIDUES, x, options);
}

static void ignore(const char *reason) {
    CHECK(*reason);
}

static const operation operations[] = {
    {"integers on the CPU", gemm, HOST_MEMORY | THREADS,
     .operands = {{PAGEABLE, {200, 200}}, {PAGEABLE, {200, 200}}, {PAGEABLE, {200, 200}}},
     .integers = true},
    {"floats in place on the CPU", matmul_in_place, HOST_MEMORY | LIBRARIES,
     .operands = {{PAGEABLE, {300, 300}}, {PAGEABLE, {300, 300}}}},
    {"floats on the device", gemm, HOST_MEMORY | LIBRARIES | CUDA,
     .operands = {{GPU_0, {2, 8, 6}}, {GPU_0, {6, 4}}, {GPU_0, {2, 8, 4}}}},
    {"integers in place on the device", matmul_in_place, HOST_MEMORY | LIBRARIES | CUDA,
     .operands = {{GPU_1, {8, 8}}, {GPU_1, {8, 8}}}, .integers = true},
    {"integers in limbs", gemm_by_limbs, CUDA_MEMORY,
     .operands = {{GPU_0, {256, 1040}}, {GPU_0, {1040, 256}}, {GPU_0, {256, 256}}},
     .options = {.memory_limit = (size_t)4 * ROOMY}, .integers = true, .first_use_only = true},
    {"floats by residues", gemm_by_residues, CUDA_MEMORY,
     .operands = {{GPU_0, {8, 40}}, {GPU_0, {40, 4}}, {GPU_0, {8, 4}}},
     .options = {.memory_limit = ROOMY}, .first_use_only = true},
    {"a kernel's compilation", matmul, KIND(FAIL_ALLOCATION) | KIND(FAIL_NVRTC),
     .operands = {{GPU_0, {8, 8}}, {GPU_0, {8, 8}}, {GPU_0, {8, 8}}}, .integers = true,
     .first_use_only = true, .uncached = true},
    {"streamed by several threads", matmul, HOST_MEMORY | THREADS | LIBRARIES | CUDA,
     .operands = {{PAGEABLE, {300, 256}}, {PINNED, {256, 2}}, {PAGEABLE, {300, 2}}},
     .options = {.placement = HR_PLACE_GPU, .memory_limit = ROOMY}},
    {"tiled", gemm, HOST_MEMORY | THREADS | CUDA_MEMORY,
     .operands = {{PAGEABLE, {32, 16}}, {PAGEABLE, {16, 32}}, {PINNED, {32, 32}}},
     .options = {.placement = HR_PLACE_GPU, .memory_limit = 7000}},
    {"host and device operands", gemm, HOST_MEMORY | CUDA_MEMORY,
     .operands = {{PINNED, {8, 6}}, {GPU_0, {6, 4}}, {GPU_0, {8, 4}}},
     .options = {.memory_limit = ROOMY}},
    {"device operands on the CPU", gemm, HOST_MEMORY | CUDA_MEMORY,
     .operands = {{GPU_0, {8, 6}}, {PAGEABLE, {6, 4}}, {GPU_0, {8, 4}}},
     .options = {.placement = HR_PLACE_CPU}},
    {"three GPUs", gemm, HOST_MEMORY | THREADS | CUDA_MEMORY,
     .operands = {{PAGEABLE, {12, 6}}, {PAGEABLE, {6, 4}}, {PAGEABLE, {12, 4}}},
     .options =
         {.placement = HR_PLACE_GPU, .gpu_count = 3, .gpus = three_gpus, .memory_limit = ROOMY}},
    {"with a fallback", gemm, HOST_MEMORY | LIBRARIES | CUDA_MEMORY,
     .operands = {{PAGEABLE, {8, 6}}, {PAGEABLE, {6, 4}}, {PAGEABLE, {8, 4}}},
     .options = {.placement = HR_PLACE_GPU, .memory_limit = ROOMY, .on_fallback = ignore}},
};

int main(int argc, char **argv) {
    return sweep_all(operations, COUNT_OF(operations), argc, argv);
}
