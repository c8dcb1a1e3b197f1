/* Learns the sizes of float operands on the GPU. See kernels/tally.cu and survey.cu. */
#include "ops/matmul/cuda/moduli.h"

static hri_survey_arguments place(const hri_lines *lines, hri_arena *arena) {
    hri_shape shape = lines->shape;
    int64_t slices = hri_ceil_div(shape.cols, HRI_TALLY_TERMS);
    char *tallies =
        hri_arena_take(arena, slices * shape.batch * shape.rows * (int64_t)sizeof(hri_tally));
    bool along_rows =
        hri_abs(lines->src.col_stride) <= hri_abs(lines->src.row_stride) || shape.rows == 1;
    return (hri_survey_arguments){*lines, along_rows, slices, (hri_tally *)tallies, NULL, NULL};
}

static hr_status queue_survey(hri_queue queue, const hri_split_operand *o,
                              hri_survey_arguments *arguments) {
    hri_shape shape = o->lines.shape;
    int64_t rows = arguments->along_rows ? HRI_BLOCK / HRI_WARP : HRI_WARP;
    hri_kernel tally = {"ops/matmul/kernels/tally.cu", {{"SRC", o->type}}},
               survey = {"ops/matmul/kernels/survey.cu", {{"SRC", o->type}}};
    HRI_TRY(hri_kernel_launch(queue, &tally,
                              shape.batch * hri_ceil_div(shape.rows, rows) * arguments->slices,
                              arguments));
    return hri_kernel_launch(queue, &survey, hri_ceil_div(hri_split_lines(o), HRI_BLOCK),
                             arguments);
}

hr_status hri_survey(hri_queue queue, const hri_split_operand operands[2], int32_t *const tops[2],
                     hri_arena *arena, int *moduli) {
    double found[2][HRI_SURVEY_FIELDS];
    char *surveys = hri_arena_take(arena, sizeof found);
    hri_survey_arguments arguments[2];
    for (int i = 0; i < 2; i++)
        arguments[i] = place(&operands[i].lines, arena);
    if (!arena->base)
        return HR_OK;
    HRI_TRY(HRI_CU(cuMemsetD8Async, surveys, 0, sizeof found, queue.stream));
    for (int i = 0; i < 2; i++) {
        arguments[i].tops = tops[i];
        arguments[i].survey = (double *)(surveys + (size_t)i * sizeof *found);
        HRI_TRY(queue_survey(queue, &operands[i], &arguments[i]));
    }
    HRI_TRY(HRI_CU(cuMemcpyAsync, found, surveys, sizeof found, queue.stream));
    HRI_TRY(HRI_CU(cuStreamSynchronize, queue.stream));
    int parts = hri_type_is_complex(operands[0].type) ? 2 : 1;
    *moduli = hri_moduli_for_floats(found[0], found[1], parts * operands[0].lines.shape.cols);
    return HR_OK;
}
