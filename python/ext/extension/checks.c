/* The slips that a tensor's pointer allows: a wrong cast, and strides that were dropped. */
#include "ext/extension/extension.h"

static bool took_pointer(const hrpy_counted *handle) {
    return handle->shown.uses & HR_EXT_TOOK_POINTER;
}

/* Code that has looked at one tensor's strides may rightly use them for another. */
static bool drops_strides(const hri_call *call, const hr_ext_handle *tensor) {
    if (tensor->is_contiguous || tensor->uses & HR_EXT_SAW_STRIDES)
        return false;
    const size_t bytes = (size_t)tensor->rank * sizeof *tensor->strides;
    for (const hri_call_array *array = call->arrays; array; array = array->next) {
        const hr_ext_handle *other = &hrpy_counted_at(array)->shown;
        if (other->uses & HR_EXT_SAW_STRIDES && !other->is_contiguous &&
            other->rank == tensor->rank && memcmp(other->strides, tensor->strides, bytes) == 0)
            return false;
    }
    return true;
}

static hr_status refuse_strides(const hrpy_counted *handle) {
    const hr_ext_handle *tensor = &handle->shown;
    const int rank = (int)(tensor->rank < HR_MAX_RANK ? tensor->rank : HR_MAX_RANK);
    return HRI_REFUSE("%s is not contiguous (shape %s, strides %s), and the code takes its pointer "
                      "without looking at its strides. Pass .contiguous() tensors.",
                      handle->name, hri_shape_text(rank, tensor->sizes).text,
                      hri_shape_text(rank, tensor->strides).text);
}

/* Packing goes the other way, from narrow elements to wide ones, or to a vector type. */
static bool is_miscast(const hrpy_counted *handle, const hri_ctype *target) {
    const hri_type type = handle->array.type;
    return (type == HRI_INT64 || type == HRI_FLOAT64) && !handle->is_blank &&
           target->kind == HRI_KIND_NUMBER &&
           (target->dtype == HRI_INT32 || target->dtype == HRI_FLOAT32);
}

/* Views share addresses, so any tensor that could rightly have given this one lets it pass. */
static hr_status check_pointer(const hri_call *call, const hri_ctype *target, const char *address) {
    const hrpy_counted *suspect = NULL;
    for (const hri_call_array *array = call->arrays; array; array = array->next) {
        const hrpy_counted *each = hrpy_counted_at(array);
        if (address < array->begin || address >= array->end || !took_pointer(each))
            continue;
        if (!is_miscast(each, target) && !drops_strides(call, &each->shown))
            return HR_OK;
        suspect = suspect ? suspect : each;
    }
    if (!suspect)
        return HR_OK;
    if (!is_miscast(suspect, target))
        return refuse_strides(suspect);
    return HRI_REFUSE("%s has dtype %s, but its pointer was cast to %s *. Convert it to %s.",
                      suspect->name, hri_type_name(suspect->array.type), target->spelling,
                      hri_type_name(target->dtype));
}

const hri_launch_rules hrpy_extension_rules = {check_pointer, hrpy_current_stream,
                                               hrpy_watch_launch};

int hrpy_check_uses(const hrpy_running *running) {
    for (const hri_call_array *array = running->call.arrays; array; array = array->next) {
        const hrpy_counted *each = hrpy_counted_at(array);
        if (!each->is_blank && took_pointer(each) && drops_strides(&running->call, &each->shown))
            return hrpy_check(refuse_strides(each));
    }
    return 0;
}
