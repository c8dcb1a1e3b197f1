/* The real NVRTC compiles every built-in kernel for every supported architecture. */
#include <string.h>

#include "c/check.h"
#include "core/types.h"
#include "cuda/kernel.h"
#include "ops/gradient/kernels/arguments.h"
#include "ops/matmul/kernels/arguments.h"

#define GRADIENT(src, wide, layout, channels, skew, stencil, combine)                              \
    {                                                                                              \
        "ops/gradient/kernels/gradient.cu", {                                                      \
            {"SRC", src}, {"WIDE", wide}, {"IN_DOUBLE", (src) == HRI_FLOAT64}, {"LAYOUT", layout}, \
                {"PIXELS", (layout) == HRI_ANY_STRIDES ? 1 : 4}, {"CHANNELS", channels},           \
                {"SKEW", skew}, {"STENCIL", stencil}, {                                            \
                "COMBINE", combine                                                                 \
            }                                                                                      \
        }                                                                                          \
    }

static const hri_kernel kernels[] = {
    {"ops/gradient/kernels/gradient_backward.cu",
     {{"SRC", HRI_FLOAT32},
      {"WIDE", 0},
      {"IN_DOUBLE", 0},
      {"LAYOUT", HRI_INTERLEAVED},
      {"PIXELS", 1},
      {"SKEW", 0},
      {"CHANNELS", 3},
      {"STENCIL", HR_SOBEL},
      {"COMBINE", HR_COMBINE_DIZENZO}}},
    {"fault/kernels/commit.cu", {{"UNIT", HRI_UINT8}}},
    {"ops/matmul/kernels/block.cu",
     {{"A", HRI_BOOL},
      {"B", HRI_UINT32},
      {"SUM", HRI_INT128},
      {"OUT", HRI_FLOAT32},
      {"SHALLOW", 0}}},
    {"ops/matmul/kernels/block.cu",
     {{"A", HRI_INT32}, {"B", HRI_INT8}, {"SUM", HRI_INT32}, {"OUT", HRI_INT32}, {"SHALLOW", 1}}},
    {"cuda/kernels/copy.cu", {{"UNIT", HRI_UINT16}}},
    {"ops/matmul/kernels/convert.cu", {{"SRC", HRI_COMPLEX128}, {"OUT", HRI_COMPLEX64}}},
    {"ops/matmul/kernels/convert.cu", {{"SRC", HRI_FLOAT64}, {"OUT", HRI_BFLOAT16}}},
    {"ops/matmul/kernels/convert.cu", {{"SRC", HRI_BOOL}, {"OUT", HRI_COMPLEX128}}},
    {"ops/matmul/kernels/range.cu", {{"SRC", HRI_UINT64}}},
    {"ops/matmul/kernels/split.cu", {{"SRC", HRI_INT64}, {"LIMBS", 8}}},
    {"ops/matmul/kernels/fused.cu",
     {{"A", HRI_INT32},
      {"B", HRI_BOOL},
      {"OUT", HRI_INT32},
      {"ROWS", 16},
      {"A_RUNS", HRI_RUNS_OF_TERMS},
      {"B_RUNS", HRI_RUNS_OF_LINES}}},
    {"ops/matmul/kernels/tally.cu", {{"SRC", HRI_COMPLEX64}}},
    {"ops/matmul/kernels/survey.cu", {{"SRC", HRI_FLOAT32}}},
    {"ops/matmul/kernels/reduce.cu", {{"SRC", HRI_FLOAT32}, {"MODULI", 13}, {"BITS", 49}}},
    {"ops/matmul/kernels/join.cu",
     {{"SRC", HRI_INT32}, {"OUT", HRI_INT128}, {"MODULI", 2}, {"BITS", 32}}},
    {"ops/matmul/kernels/combine.cu",
     {{"SUM", HRI_INT128}, {"OUT", HRI_FLOAT16}, {"DIAGONALS", 7}}},
    {"ops/matmul/kernels/combine.cu", {{"SUM", HRI_INT32}, {"OUT", HRI_BOOL}, {"DIAGONALS", 0}}},
    {"ops/matmul/kernels/dot.cu",
     {{"A", HRI_UINT32},
      {"B", HRI_INT8},
      {"SUM", HRI_INT128},
      {"OUT", HRI_INT128},
      {"LANES", HRI_WARP}}},
    GRADIENT(HRI_BFLOAT16, 0, HRI_INTERLEAVED, 3, 1, HR_SOBEL, HR_COMBINE_MAX),
    GRADIENT(HRI_UINT8, 0, HRI_PLANAR, 3, 0, HR_SCHARR, HR_COMBINE_LUMA),
    GRADIENT(HRI_FLOAT64, 1, HRI_ANY_STRIDES, 0, 0, HR_CENTRAL, HR_COMBINE_DIZENZO),
};

int main(void) {
    static const int archs[] = {60, 70, 80, 90, 100, 120};
    unsetenv("HANDRAIL_LIBRARY_PATH");
    for (int i = 0; i < COUNT_OF(archs); i++) {
        for (int k = 0; k < COUNT_OF(kernels); k++) {
            if (archs[i] < 80 && strstr(kernels[k].file, "fused"))
                continue;
            void *cubin;
            hr_status status = hri_kernel_compile(&kernels[k], archs[i], &cubin);
            if (archs[i] < 75 && status == HR_ERROR_NO_DEVICE) {
                printf("left out: %s\n", hr_last_error());
                break;
            }
            if (status == HR_ERROR_NO_DEVICE ||
                (status != HR_OK && strstr(hr_last_error(), "--gpu-architecture"))) {
                printf("skipped: %s\n", hr_last_error());
                return 77;
            }
            CHECK_THAT(status == HR_OK, "%s", hr_last_error());
            CHECK(memcmp(cubin, "\177ELF", 4) == 0);
            free(cubin);
        }
    }
    return 0;
}
