#include "ops/operation.h"

#include "core/overlap.h"

/* Whether no output shares a range of addresses with another operand. */
static bool are_apart(const hri_operands *operands) {
    char *begin[HRI_MAX_OPERANDS], *end[HRI_MAX_OPERANDS];
    for (int i = 0; i < operands->count; i++) {
        if (hri_tensor_count(&operands->tensors[i]) == 0)
            return false;
        hri_tensor_extent(&operands->tensors[i], &begin[i], &end[i]);
        for (int other = 0; other < i && i >= operands->inputs; other++)
            if ((uintptr_t)begin[i] < (uintptr_t)end[other] &&
                (uintptr_t)begin[other] < (uintptr_t)end[i])
                return false;
    }
    return true;
}

hr_status hri_operation_run(const hri_operation *operation, hri_operands *operands,
                            const hri_number *parameters, const hr_options *options) {
    const char *const *names = operands->names = operation->names;
    int inputs = operands->inputs = operation->inputs;
    operands->count = inputs + operation->outputs;
    operands->reads_outputs = false;
    operands->home = HRI_HOST;
    operands->apart = are_apart(operands);
    for (int i = 0, first = 0; i < operands->count; i++) {
        const hri_tensor *tensor = &operands->tensors[i];
        operands->copied[i] = false;
        if (i >= inputs)
            HRI_TRY(hri_check_output(tensor, names[i]));
        for (int other = inputs; other < i && !operands->apart; other++)
            if (hri_overlap(tensor, &operands->tensors[other]))
                return HRI_REFUSE("%s and %s share memory. Pass a separate array for each.",
                                  names[other], names[i]);
        if (tensor->gpu != HRI_HOST && operands->home == HRI_HOST) {
            operands->home = tensor->gpu;
            first = i;
        } else if (tensor->gpu != HRI_HOST && tensor->gpu != operands->home) {
            return HRI_REFUSE("%s is on cuda:%d but %s is on cuda:%d. Move them to one GPU.",
                              names[first], operands->home, names[i], tensor->gpu);
        }
    }
    return operation->run(operands, parameters, options);
}

hr_status hri_operation_call(const hri_operation *operation, const hr_array *const *arrays,
                             const hri_number *parameters, const hr_options *options) {
    hr_options checked;
    hri_operands operands;
    HRI_TRY(hri_read_options(options, &checked));
    for (int i = 0; i < operation->inputs + operation->outputs; i++)
        HRI_TRY(hri_tensor_from_array(arrays[i], operation->names[i], &operands.tensors[i]));
    return hri_operation_run(operation, &operands, parameters, &checked);
}

hr_status hri_operation_result(const hri_operation *operation, const hr_array *const *inputs,
                               const hri_number *parameters, const hri_type *wanted,
                               hr_array *result) {
    hri_tensor tensors[HRI_MAX_OPERANDS], described;
    for (int i = 0; i < operation->inputs; i++)
        HRI_TRY(hri_tensor_from_array(inputs[i], operation->names[i], &tensors[i]));
    HRI_TRY(operation->describe(tensors, parameters, wanted, &described));
    if (!result || !result->shape)
        return HRI_REFUSE("result->shape is NULL. Point it to HR_MAX_RANK values.");
    result->ndim = described.rank;
    result->dtype = hri_type_dtype(described.type);
    memcpy(result->shape, described.shape, (size_t)described.rank * sizeof *described.shape);
    return HR_OK;
}
