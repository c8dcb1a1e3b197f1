#include "fault/checked.h"

#include "cuda/stream.h"
#include "fault/verdict.h"

static hr_status wait_for_gpu(int gpu, const char *culprit) {
    hri_scope scope;
    HRI_TRY(hri_gpu_enter(gpu, &scope));
    const int result = hri_cu.cuCtxSynchronize();
    return hri_gpu_leave_with(
        &scope, result == 0 ? HR_OK : hri_cu_blame(result, "cuCtxSynchronize", culprit));
}

/* Waits for every stream, since a host function may use any. */
static hr_status wait_for_all(const hri_call *call, const char *culprit) {
    if (call->gpu != HRI_HOST)
        HRI_TRY(wait_for_gpu(call->gpu, culprit));
    for (const hri_shadow *shadow = call->shadows; shadow; shadow = shadow->next)
        if (shadow->memory != HRI_PAGEABLE && shadow->gpu != call->gpu)
            HRI_TRY(wait_for_gpu(shadow->gpu, culprit));
    return HR_OK;
}

static bool holds(const char *begin, int64_t bytes, const char *address) {
    return (uintptr_t)address - (uintptr_t)begin <= (uintptr_t)bytes;
}

static bool is_users(const hri_call_array *array) {
    return array->is_users && array->data;
}

/* Arrays that only touch are neighbours, but an empty one may mark the other's end. */
static bool overlaps(const hri_shadow *shadow, const hri_call_array *array) {
    if (array->begin == array->end || shadow->bytes == 0)
        return holds(shadow->home, shadow->bytes, array->begin) ||
               holds(array->begin, array->end - array->begin, shadow->home);
    return array->begin < shadow->home + shadow->bytes && shadow->home < array->end;
}

static void include(hri_shadow *shadow, hri_call_array *array) {
    if (array->begin < shadow->edges[HRI_BEFORE]->begin)
        shadow->edges[HRI_BEFORE] = array;
    if (array->end > shadow->edges[HRI_AFTER]->end)
        shadow->edges[HRI_AFTER] = array;
    shadow->home = shadow->edges[HRI_BEFORE]->begin;
    shadow->bytes = shadow->edges[HRI_AFTER]->end - shadow->home;
    shadow->has_gaps |= array->has_gaps;
    shadow->read_only &= array->read_only;
    uintptr_t sizes = (uintptr_t)(shadow->unit | hri_call_element_size(array)) |
                      (uintptr_t)array->begin | (uintptr_t)array->end;
    shadow->unit = (int64_t)(sizes & -sizes);
    array->shadow = shadow;
}

/* Gathers `first` and all that overlap it, directly or through others. */
static void gather(const hri_call *call, hri_shadow *shadow, hri_call_array *first) {
    *shadow = (hri_shadow){.edges = {first, first}, .unit = 8, .read_only = true};
    include(shadow, first);
    for (hri_call_array *array = call->arrays; array;) {
        bool joins = is_users(array) && !array->shadow && overlaps(shadow, array);
        if (joins)
            include(shadow, array);
        array = joins ? call->arrays : array->next;
    }
}

/* An hr.address into the array would no longer alias it. */
static bool has_raw_alias(const hri_call *call, const hri_shadow *shadow) {
    for (size_t i = 0; call->has_raw_address && i < call->signature->count; i++) {
        const hri_call_array *array = call->arrays;
        while (array && array->slot != call->values[i])
            array = array->next;
        if (!array && call->signature->parameters[i].type->kind == HRI_KIND_POINTER &&
            holds(shadow->home, shadow->bytes, *(char **)call->values[i]))
            return true;
    }
    return false;
}

static hr_status plan(hri_call *call) {
    hri_shadow **last = &call->shadows;
    uint32_t count = 0;
    for (hri_call_array *array = call->arrays; array; array = array->next) {
        if (!is_users(array) || array->shadow)
            continue;
        hri_shadow *shadow = hri_call_allocate(call, sizeof *shadow, _Alignof(hri_shadow));
        if (!shadow)
            return HR_ERROR_HOST_MEMORY;
        gather(call, shadow, array);
        hri_allocation allocation = hri_allocation_of(shadow->home);
        HRI_TRY(allocation.status);
        if (allocation.memory == HRI_MANAGED || has_raw_alias(call, shadow))
            continue;
        shadow->memory = array->gpu == HRI_HOST ? allocation.memory : HRI_DEVICE;
        shadow->gpu = array->gpu == HRI_HOST ? allocation.gpu : array->gpu;
        shadow->stream = shadow->gpu == call->gpu ? call->stream : NULL;
        shadow->seed = count++;
        *last = shadow;
        last = &shadow->next;
    }
    return HR_OK;
}

static void move_array(hri_call_array *array, const char *from, char *to) {
    array->data = to + (array->data - from);
    array->begin = to + (array->begin - from);
    array->end = to + (array->end - from);
}

static void bring_home(const hri_call *call, void *slot) {
    char *address;
    memcpy(&address, slot, sizeof address);
    for (const hri_shadow *shadow = call->shadows; shadow; shadow = shadow->next)
        if (holds(shadow->copy, shadow->bytes, address))
            memcpy(slot, &(char *){shadow->home + (address - shadow->copy)}, sizeof address);
}

/* The callee may have returned or stored a pointer into an array. */
static void bring_pointers_home(const hri_call *call, const hri_ctype *type, char *value) {
    if (type->kind == HRI_KIND_POINTER || type->kind == HRI_KIND_REFERENCE) {
        bring_home(call, value);
        return;
    }
    for (size_t i = 0; i < type->length && !type->has_dtype; i++) {
        if (type->kind == HRI_KIND_ARRAY)
            bring_pointers_home(call, type->target, value + i * type->target->size);
        else
            bring_pointers_home(call, type->fields[i].type, value + type->fields[i].offset);
    }
}

static void point_back(hri_call *call) {
    bring_pointers_home(call, call->signature->result, call->result);
    for (hri_call_array *array = call->arrays; array; array = array->next) {
        if (array->shadow && array->shadow->copy) {
            bring_home(call, array->slot);
            move_array(array, array->shadow->copy, array->shadow->home);
        }
        const int64_t size = (int64_t)array->target->size;
        if (array->gpu == HRI_HOST && !array->target->has_dtype && !array->has_gaps && size > 0)
            for (char *at = array->begin; array->end - at >= size; at += size)
                bring_pointers_home(call, array->target, at);
    }
}

static void free_shadows(const hri_call *call) {
    for (hri_shadow *shadow = call->shadows; shadow; shadow = shadow->next)
        hri_shadow_free(shadow);
}

static hr_status prepare(hri_call *call) {
    if (call->zoned)
        HRI_TRY(plan(call));
    HRI_TRY(wait_for_all(call, NULL));
    for (hri_shadow *shadow = call->shadows; shadow; shadow = shadow->next) {
        hr_status status = hri_shadow_allocate(shadow);
        if (status != HR_OK)
            return HRI_FAIL(status, "Checked mode needs a copy of %s. %s",
                            shadow->edges[HRI_BEFORE]->name, hr_last_error());
        HRI_TRY(hri_shadow_fill(shadow));
    }
    return wait_for_all(call, NULL);
}

hr_status hri_checked_begin(hri_call *call) {
    bool capturing = false;
    if (call->gpu != HRI_HOST)
        HRI_TRY(hri_stream_is_capturing(call->gpu, call->stream, &capturing));
    call->checked = !capturing;
    hr_status status = capturing ? HR_OK : prepare(call);
    if (status != HR_OK) {
        free_shadows(call);
        return status;
    }
    for (hri_call_array *array = call->arrays; array; array = array->next) {
        if (array->shadow && array->shadow->copy) {
            move_array(array, array->shadow->home, array->shadow->copy);
            memcpy(array->slot, &array->data, sizeof array->data);
        }
    }
    return HR_OK;
}

hr_status hri_checked_end(hri_call *call, hr_status status) {
    if (!call->checked)
        return status;
    hri_outcome outcome = {0};
    hri_outcome_note(&outcome, status);
    bool began_capture = false;
    if (!call->shadows && call->gpu != HRI_HOST)
        (void)hri_stream_is_capturing(call->gpu, call->stream, &began_capture);
    if (!began_capture)
        hri_outcome_note(&outcome, wait_for_all(call, call->signature->name));
    for (const hri_shadow *shadow = call->shadows; shadow; shadow = shadow->next) {
        hri_findings findings;
        status = hri_shadow_commit(shadow, &findings);
        hri_outcome_note(&outcome, status == HR_OK ? hri_verdict(call, shadow, &findings) : status);
    }
    point_back(call);
    free_shadows(call);
    return hri_outcome_result(&outcome);
}
