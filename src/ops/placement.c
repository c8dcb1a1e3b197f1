#include "ops/placement.h"

#include "core/overlap.h"
#include "cuda/driver.h"

hr_status hri_read_options(const hr_options *given, hr_options *options) {
    *options = (hr_options){0};
    if (!given)
        return HR_OK;
    if (given->size < offsetof(hr_options, allow_tf32) + sizeof given->allow_tf32)
        return HRI_REFUSE("options->size is %zu. Set it to sizeof(hr_options).", given->size);
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    if ((unsigned)options->placement > HR_PLACE_GPU)
        return HRI_REFUSE("options->placement is %d, which is no hr_placement.",
                          (int)options->placement);
    if (options->gpu_count < 0 || options->gpu_count > HRI_MAX_GPUS ||
        (options->gpu_count && !options->gpus))
        return HRI_REFUSE("options->gpus must point to gpu_count ordinals, at most %d.",
                          HRI_MAX_GPUS);
    if (options->gpu_count && options->placement != HR_PLACE_GPU)
        return HRI_REFUSE("options->gpus names GPUs, so set options->placement to HR_PLACE_GPU.");
    if (options->memory_limit > INT64_MAX)
        options->memory_limit = INT64_MAX;
    return HR_OK;
}

hr_status hri_choose_gpu(const hri_operands *operands, const hr_options *options, int *gpu) {
    *gpu = options->placement == HR_PLACE_CPU ? HRI_HOST : operands->home;
    if (options->placement != HR_PLACE_GPU)
        return HR_OK;
    HRI_TRY(hri_cuda_start());
    const hri_gpu *found;
    bool at_home = options->gpu_count == 0 && operands->home != HRI_HOST;
    for (int i = 0; i < options->gpu_count; i++) {
        HRI_TRY(hri_gpu_get(options->gpus[i], &found));
        at_home |= options->gpus[i] == operands->home;
    }
    if (!at_home && options->gpu_count)
        *gpu = options->gpus[0];
    else if (!at_home)
        HRI_TRY(hri_gpu_find_current(gpu));
    return hri_gpu_get(*gpu, &found);
}

static hr_status stand_in(hri_operands *operands, int index, int gpu, void *stream) {
    const hri_tensor *original = &operands->originals[index];
    hri_tensor copy;
    operands->originals[index] = operands->tensors[index];
    int64_t bytes = hri_tensor_compact_like(original, &copy);
    copy.gpu = gpu;
    HRI_TRY(hri_device_at(gpu)->allocate(gpu, stream, bytes, &copy.data));
    operands->tensors[index] = copy;
    operands->copied[index] = true;
    return index < operands->inputs || operands->reads_outputs ? hri_copy(&copy, original, stream)
                                                               : HR_OK;
}

static bool is_overwritten(const hri_operands *operands, int input) {
    for (int i = operands->inputs; i < operands->count; i++)
        if (hri_overlap(&operands->tensors[input], &operands->tensors[i]))
            return true;
    return false;
}

hr_status hri_operands_place(hri_operands *operands, const hr_options *options,
                             hri_target *target) {
    /* The caller's stream belongs to the operands' GPU, and means nothing on another. */
    target->stream =
        target->gpu == operands->home && target->gpu != HRI_HOST ? options->stream : NULL;
    target->memory_limit = (int64_t)options->memory_limit;
    for (int i = 0; i < operands->count; i++) {
        const hri_tensor *tensor = &operands->tensors[i];
        if (tensor->gpu != HRI_HOST && tensor->gpu != target->gpu && hri_tensor_count(tensor) > 0)
            HRI_TRY(stand_in(operands, i, HRI_HOST, options->stream));
    }
    for (int i = 0; i < operands->inputs && !operands->apart; i++) {
        if (!is_overwritten(operands, i))
            continue;
        hri_tensor copy;
        int64_t bytes = hri_tensor_compact_like(&operands->tensors[i], &copy);
        int gpu = target->memory_limit && bytes > target->memory_limit / 2 ? HRI_HOST : copy.gpu;
        HRI_TRY(stand_in(operands, i, gpu, options->stream));
        if (gpu != HRI_HOST && target->memory_limit)
            target->memory_limit -= bytes;
    }
    return HR_OK;
}

hr_status hri_operands_restore(hri_operands *operands, const hr_options *options,
                               hr_status status) {
    for (int i = 0; i < operands->count; i++) {
        const hri_tensor *copy = &operands->tensors[i];
        if (!operands->copied[i])
            continue;
        if (i >= operands->inputs && status == HR_OK)
            status = hri_copy(&operands->originals[i], copy, options->stream);
        hri_device_at(copy->gpu)->free(copy->gpu, options->stream, copy->data);
    }
    return status;
}

hr_status hri_check_shape(const hri_tensor *out, const char *name, const hri_tensor *result) {
    if (out->rank == result->rank &&
        memcmp(out->shape, result->shape, (size_t)out->rank * sizeof *out->shape) == 0)
        return HR_OK;
    return HRI_REFUSE("%s has shape %s, but the result has shape %s. Pass an array of that shape.",
                      name, hri_shape_text(out->rank, out->shape).text,
                      hri_shape_text(result->rank, result->shape).text);
}
