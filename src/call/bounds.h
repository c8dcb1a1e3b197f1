/* Gives a launch of a checked kernel its hidden last argument, and looks after its report. */
#pragma once

#include "core/call.h"
#include "core/device.h"

/* It lives on the stack, from before the launch until after it. */
typedef struct hri_bounds {
    const hri_call *call; /* as in call/extents.h */
    const hri_device *device;
    int gpu;
    void *stream;
    bool is_graph_node; /* it is described now, and launched later */
    void **values;      /* the arguments; after the beginning, those to launch with */

    const hri_loaded_kernel *loaded;
    const hri_checks *checks;
    void *spilled;
    hri_region *table;
    char *device_table;
    atomic_uint flag; /* these two serve a device whose launches are complete on return */
    hri_record record;
    _Alignas(16) char room[2048];
} hri_bounds;

static inline void hri_bounds_set(hri_bounds *bounds, const hri_call *call,
                                  const hri_device *device, int gpu, void *stream, void **values) {
    bounds->call = call;
    bounds->device = device;
    bounds->gpu = gpu;
    bounds->stream = stream;
    bounds->is_graph_node = false;
    bounds->values = values;
    bounds->checks = NULL;
}

/* The device must be entered for the beginning. The end is due after a successful beginning. */
hr_status hri_bounds_begin(hri_bounds *bounds, const hri_user_kernel *kernel,
                           const hri_loaded_kernel *loaded);
void hri_bounds_end(hri_bounds *bounds, bool was_launched);

/* Whether a kernel may have reported a failure that has not been taken. This costs a few loads. */
HRI_EXPORT bool hri_bounds_may_have_failed(void);

/* Moves the GPUs' reports to hri_reports_take. It waits for each GPU that has one. */
HRI_EXPORT void hri_bounds_collect(void);
