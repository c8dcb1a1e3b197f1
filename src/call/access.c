/* hr_read and hr_write. Inside a host function that handrail called, they also know that call's
 * arrays and stream, and a failure is raised from the call. */
#include "call/access.h"

#include <inttypes.h>

#include "call/host.h"
#include "cuda/access.h"
#include "cuda/stream.h"

/* Frameworks carve many arrays from one allocation, so a stray address is often inside it. */
static const hri_call_array *nearest_in_allocation(const hri_call *call, const char *address) {
    hri_allocation allocation = hri_allocation_of(address);
    if (allocation.memory == HRI_PAGEABLE || call->has_raw_address)
        return NULL;
    const hri_call_array *nearest = NULL;
    int64_t least = INT64_MAX;
    for (const hri_call_array *array = call->arrays; array; array = array->next) {
        int64_t gap = address < array->begin ? array->begin - address : address - array->end;
        if ((uintptr_t)array->begin - allocation.begin < allocation.bytes && gap < least) {
            nearest = array;
            least = gap;
        }
    }
    return nearest;
}

hr_status hri_access_check(const hri_call *call, const char *function, const char *address,
                           size_t bytes, bool writing) {
    const hri_call_array *array = address ? hri_call_array_at(call, address) : NULL;
    array = array ? array : nearest_in_allocation(call, address);
    if (!array)
        return HR_OK;
    int64_t size = hri_call_element_size(array);
    if (address < array->begin || address > array->end || bytes > (size_t)(array->end - address))
        return HRI_FAIL(HR_ERROR_BOUNDS,
                        "%s of %zu bytes at %s[%" PRId64 "] leaves %s, which has %" PRId64
                        " elements. Check the index, and that the count is in bytes.",
                        function, bytes, array->name, (address - array->data) / size, array->name,
                        (array->end - array->data) / size);
    if (writing && array->read_only)
        return HRI_REFUSE("%s would change %s, which is read-only.", function, array->name);
    return HR_OK;
}

static hr_status copy_in_frame(const hri_frame *frame, const char *function, void *dst,
                               const void *src, size_t bytes) {
    const hri_call *call = frame->call;
    HRI_TRY(hri_access_check(call, function, src, bytes, false));
    HRI_TRY(hri_access_check(call, function, dst, bytes, true));
    if (frame->capturing)
        HRI_TRY(hri_stream_refuse_capture(call->gpu, call->stream, function));
    if (call->gpu == HRI_HOST || frame->used_other_stream)
        return hri_access_copy(function, dst, src, bytes, HRI_HOST);
    HRI_TRY(hri_stream_wait(call->gpu, call->stream));
    HRI_TRY(hri_stream_wait(call->gpu, HRI_LEGACY_STREAM));
    return hri_access_copy(function, dst, src, bytes, call->gpu);
}

static hr_status copy(const char *function, void *dst, const void *src, size_t bytes) {
    hri_frame *frame = hri_frame_current();
    if (!frame || bytes == 0)
        return hri_access_copy(function, dst, src, bytes, HRI_HOST);
    hr_status status = copy_in_frame(frame, function, dst, src, bytes);
    hri_outcome_note(&frame->outcome, status);
    return status;
}

hr_status hr_read(void *dst, const void *src, size_t bytes) {
    return copy("hr_read", dst, src, bytes);
}

hr_status hr_write(void *dst, const void *src, size_t bytes) {
    return copy("hr_write", dst, src, bytes);
}
