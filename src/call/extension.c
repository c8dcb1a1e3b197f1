#include "call/extension.h"

#include "core/device.h"

/* Extensions link to this library, so they find python/ext/extension's functions here. */
HRI_EXPORT const struct hr_ext_host *hri_extension_host;

HRI_TRANSPARENT void hri_extension_trampoline(void *function, void **values, void *result,
                                              hri_exception_report *report) {
    (void)result, (void)report;
    if (function)
        ((void (*)(void *, void *))function)(values[0], values[1]);
}

hr_status hri_extension_order(int gpu, void *stream, bool default_waits) {
    bool capturing = false;
    if (!stream || stream == HRI_LEGACY_STREAM)
        return HR_OK;
    const hri_streams *streams = hri_streams_at(gpu);
    HRI_TRY(streams->is_capturing(gpu, stream, &capturing));
    if (capturing)
        return HR_OK;
    return default_waits ? streams->follow(gpu, HRI_LEGACY_STREAM, stream)
                         : streams->follow(gpu, stream, HRI_LEGACY_STREAM);
}
