/* The rules for passing an array as a pointer. */
#include <inttypes.h>

#include "call/arrays.h"
#include "core/formula.h"
#include "cuda/driver.h"

static bool takes_dtype(const hri_ctype *target, hri_type type) {
    if (!target->has_dtype)
        return target->kind == HRI_KIND_VOID;
    if (type == target->dtype)
        return true;
    if (strcmp(target->identity, "char") == 0)
        return type == HRI_INT8 || type == HRI_UINT8;
    bool is_pair = target->kind == HRI_KIND_STRUCT && target->length == 2;
    return is_pair && (int64_t)target->size == hri_type_size(type) &&
           ((type == HRI_COMPLEX64 && target->dtype == HRI_FLOAT32) ||
            (type == HRI_COMPLEX128 && target->dtype == HRI_FLOAT64));
}

static hr_status check_dtype(const char *name, const hri_ctype *target, hri_type type) {
    if (takes_dtype(target, type))
        return HR_OK;
    if (target->has_dtype)
        return HRI_REFUSE("%s has dtype %s, but it must point to %s, which needs %s. Convert the "
                          "array, or change the parameter's type.",
                          name, hri_type_name(type), target->spelling,
                          hri_type_name(target->dtype));
    return HRI_REFUSE("%s has dtype %s, but it must point to %s. Pass %s.", name,
                      hri_type_name(type), target->spelling,
                      target->kind == HRI_KIND_STRUCT    ? "a structured array with those fields"
                      : target->kind == HRI_KIND_POINTER ? "a list of arrays, or a cell"
                                                         : "a cell or handle of that type");
}

/* Whether there are no gaps, with the last axis the fastest, or else the first. */
static bool is_dense(const hri_tensor *tensor, bool fortran) {
    int64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = fortran ? i : tensor->rank - 1 - i;
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return false;
        stride *= tensor->shape[axis];
    }
    return true;
}

static hr_status refuse_fortran_order(const char *name) {
    return HRI_REFUSE("%s is not contiguous in C order but in Fortran order, as a transpose is, "
                      "and this call is not known to be column-major. Pass %s.contiguous() or "
                      "ascontiguousarray(%s), or hr.strided(%s) if the code handles this layout.",
                      name, name, name, name);
}

static hr_status check_layout(hri_call *call, const char *name, const hri_ctype *target,
                              hri_offer offer) {
    const hri_tensor *tensor = offer.tensor;
    bool is_plain = offer.any_layout || is_dense(tensor, false);
    if (!is_plain && is_dense(tensor, true)) {
        if (!call->signature->column_major)
            return refuse_fortran_order(name);
        call->in_fortran_order = call->in_fortran_order ? call->in_fortran_order : name;
    } else if (!is_plain) {
        return HRI_REFUSE("%s is not contiguous (shape %s, strides %s in elements), and a pointer "
                          "carries no strides. Pass %s.contiguous() or ascontiguousarray(%s), or "
                          "hr.strided(%s) if the code handles this layout.",
                          name, hri_shape_text(tensor->rank, tensor->shape).text,
                          hri_shape_text(tensor->rank, tensor->strides).text, name, name, name);
    }
    if ((uintptr_t)tensor->data & (target->alignment - 1))
        return HRI_REFUSE("%s is not aligned to the %zu bytes that %s needs, as happens to a "
                          "slice. Pass a copy, or start the slice at a multiple of %zu bytes.",
                          name, target->alignment, target->spelling, target->alignment);
    return HR_OK;
}

static hr_status check_residence(const char *name, hri_residence residence, int gpu,
                                 const void *data) {
    if (residence != (gpu == HRI_HOST ? HRI_ON_DEVICE : HRI_ON_HOST))
        return HR_OK;
    hri_allocation allocation = hri_allocation_of(data);
    HRI_TRY(allocation.status);
    if (gpu == HRI_HOST && allocation.memory == HRI_PAGEABLE)
        return HRI_REFUSE("%s is in host memory, but it must be on the GPU. Move it there first.",
                          name);
    if (gpu != HRI_HOST && allocation.memory != HRI_MANAGED)
        return HRI_REFUSE("%s is in GPU memory (cuda:%d), but it must be on the host. Move it to "
                          "the CPU first.",
                          name, gpu);
    return HR_OK;
}

static hr_status list(hri_call *call, hri_call_array array, hri_rule rule) {
    if (array.begin != array.end && !array.is_device_table && !call->signature->is_for_cpu)
        HRI_TRY(check_residence(array.name, rule.residence, array.gpu, array.data));
    hri_call_array *listed = hri_call_allocate(call, sizeof *listed, _Alignof(hri_call_array));
    if (!listed)
        return HR_ERROR_HOST_MEMORY;
    *listed = array;
    listed->access = array.target->is_const && !rule.access ? HRI_READS : rule.access;
    *call->last_array = listed;
    call->last_array = &listed->next;
    memcpy(array.slot, &array.data, sizeof array.data);
    return HR_OK;
}

hr_status hri_call_add_array(hri_call *call, const char *name, const hri_ctype *target,
                             hri_rule rule, hri_offer offer, void *slot) {
    const hri_tensor *tensor = offer.tensor;
    hri_call_array array = {.name = name,
                            .slot = slot,
                            .data = tensor->data,
                            .begin = tensor->data,
                            .end = tensor->data,
                            .target = target,
                            .type = tensor->type,
                            .gpu = tensor->gpu,
                            .read_only = offer.read_only,
                            .is_users = true,
                            .has_gaps = offer.any_layout};
    if (!offer.as_records)
        HRI_TRY(check_dtype(name, target, tensor->type));
    if (offer.read_only && rule.access == HRI_WRITES)
        return HRI_REFUSE("%s is read-only or immutable, but it is written. Pass a writable array, "
                          "or hr.output(...).",
                          name);
    if (offer.read_only && hri_may_write(target, rule))
        return HRI_REFUSE("%s is read-only or immutable, but its parameter is not const, so it may "
                          "be written. Pass a writable array, or hr.output(...). If it is only "
                          "read, make it const, or use declare(reads=[...]).",
                          name);
    int64_t count = hri_tensor_count(tensor);
    if (count > 0) {
        HRI_TRY(check_layout(call, name, target, offer));
        hri_tensor_extent(tensor, &array.begin, &array.end);
    }
    int64_t size = hri_type_size(tensor->type);
    if (!offer.any_layout && (int64_t)target->size > size && count * size % (int64_t)target->size)
        return HRI_REFUSE("%s has %" PRId64 " elements, but each %s takes %" PRId64
                          ". Pass a multiple of that.",
                          name, count, target->spelling, (int64_t)target->size / size);
    return list(call, array, rule);
}

hr_status hri_call_add_memory(hri_call *call, const char *name, const hri_ctype *target,
                              hri_rule rule, void *data, size_t bytes, bool is_table, void *slot) {
    hri_call_array array = {.name = name,
                            .slot = slot,
                            .data = data,
                            .begin = data,
                            .end = (char *)data + bytes,
                            .target = target,
                            .type = target->has_dtype ? target->dtype : HRI_UINT8,
                            .gpu = HRI_HOST};
    array.is_device_table = is_table && !call->signature->is_for_cpu &&
                            (call->signature->is_kernel || rule.residence == HRI_ON_DEVICE);
    return list(call, array, rule);
}

hr_status hri_call_place_on_cpu(hri_call *call) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->gpu != HRI_HOST)
            return HRI_REFUSE("%s is on cuda:%d, but this code was loaded for the CPU. Move it to "
                              "the host, or load the code with device=\"cuda\".",
                              array->name, array->gpu);
    if (call->gpu >= 0)
        return HRI_REFUSE("The stream belongs to cuda:%d, but this code was loaded for the CPU. "
                          "Pass no stream, or load the code with device=\"cuda\".",
                          call->gpu);
    call->gpu = HRI_HOST;
    return HR_OK;
}

static hr_status check_size(const hri_call *call, size_t position, const hri_size *wanted) {
    const hri_parameter *parameter = &call->signature->parameters[position];
    int64_t needed;
    if (!hri_formula_evaluate(wanted->least, call->signature, call->values, &needed))
        return HRI_REFUSE("The size of %s, %s, overflows or divides by zero. Check those "
                          "arguments.",
                          parameter->name, wanted->text);
    const hri_call_array *array = call->arrays;
    while (array && array->slot != call->values[position])
        array = array->next;
    bool is_raw_address = !array && *(void **)call->values[position];
    if (is_raw_address || (!array && wanted->allows_null))
        return HR_OK;
    int64_t held = 0;
    if (array) {
        int64_t size = (int64_t)array->target->size;
        held = (array->end - array->data) / (size ? size : hri_type_size(array->type));
    }
    if (held >= needed)
        return HR_OK;
    return HRI_REFUSE("%s has %" PRId64 " elements%s, but it needs %s = %" PRId64
                      ". Pass a larger array, or correct the sizes.",
                      parameter->name, held, array ? "" : " (it is None)", wanted->text, needed);
}

const hri_ctype *hri_call_chosen_type(const hri_call *call, const hri_parameter *parameter) {
    int64_t key;
    if (hri_formula_evaluate(parameter->key, call->signature, call->values, &key))
        for (size_t i = 0; i < parameter->choice_count; i++)
            if (parameter->choices[i].key == key)
                return parameter->choices[i].type;
    return parameter->type;
}

static bool is_column_major(const hri_call *call) {
    const hri_signature *signature = call->signature;
    int64_t answer;
    return hri_formula_evaluate(signature->column_major, signature, call->values, &answer) &&
           answer;
}

hr_status hri_call_check_arrays(const hri_call *call) {
    if (call->in_fortran_order && !is_column_major(call))
        return refuse_fortran_order(call->in_fortran_order);
    for (size_t i = 0; i < call->signature->count; i++)
        for (size_t s = 0; s < call->signature->parameters[i].size_count; s++)
            HRI_TRY(check_size(call, i, &call->signature->parameters[i].sizes[s]));
    return HR_OK;
}
