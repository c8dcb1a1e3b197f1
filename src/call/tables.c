#include "call/tables.h"

#include "cuda/stream.h"
#include "cuda/workspace.h"

static hr_status upload(hri_call_array *table, hri_queue queue) {
    bool capturing;
    HRI_TRY(hri_stream_is_capturing(queue.gpu->ordinal, queue.stream, &capturing));
    if (capturing)
        return HRI_REFUSE(
            "%s is a list or a struct, whose copy on the GPU would not outlive a CUDA "
            "graph's capture. Pass a device array, or hr.address() of one.",
            table->name);
    const char *addresses = table->data;
    int64_t bytes = table->end - table->begin;
    char *copy;
    HRI_TRY(hri_workspace_allocate(queue, bytes, &copy));
    table->data = table->begin = copy;
    table->end = copy + bytes;
    table->gpu = queue.gpu->ordinal;
    memcpy(table->slot, &copy, sizeof copy);
    /* The driver has read pageable memory by the time that this returns. */
    return HRI_CU(cuMemcpyAsync, copy, addresses, (size_t)bytes, queue.stream);
}

bool hri_tables_need_gpu(const hri_call *call) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->begin != array->end)
            return true;
    return false;
}

hr_status hri_tables_upload(hri_call *call, const hri_scope *scope) {
    for (hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->begin != array->end)
            HRI_TRY(upload(array, (hri_queue){scope->gpu, call->stream}));
    return HR_OK;
}

void hri_tables_free(const hri_call *call, const hri_scope *scope) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->gpu != HRI_HOST)
            hri_workspace_free((hri_queue){scope->gpu, call->stream}, array->data);
}
