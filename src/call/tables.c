#include "call/tables.h"

#include "core/device.h"

static hr_status upload(hri_call_array *table, int gpu, void *stream) {
    const hri_device *device = hri_device_at(gpu);
    bool capturing;
    HRI_TRY(device->streams->is_capturing(gpu, stream, &capturing));
    if (capturing)
        return HRI_REFUSE(
            "%s is a list or a struct, whose copy on the GPU would not outlive a CUDA "
            "graph's capture. Pass a device array, or hr.address() of one.",
            table->name);
    const char *addresses = table->data;
    int64_t bytes = table->end - table->begin;
    char *copy;
    HRI_TRY(device->allocate(gpu, stream, bytes, &copy));
    table->data = table->begin = copy;
    table->end = copy + bytes;
    table->gpu = gpu;
    memcpy(table->slot, &copy, sizeof copy);
    return device->streams->upload(stream, copy, addresses, bytes);
}

bool hri_tables_need_gpu(const hri_call *call) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->begin != array->end)
            return true;
    return false;
}

hr_status hri_tables_upload(hri_call *call) {
    for (hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->begin != array->end)
            HRI_TRY(upload(array, call->gpu, call->stream));
    return HR_OK;
}

void hri_tables_free(const hri_call *call) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->is_device_table && array->gpu != HRI_HOST)
            hri_device_at(array->gpu)->free(array->gpu, call->stream, array->data);
}
