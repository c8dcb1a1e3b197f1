#include "call/launch.h"

#include "call/arrays.h"
#include "call/bounds.h"
#include "call/tables.h"
#include "fault/checked.h"

static hr_status check_arrays(const hri_device *device, const hri_call *call, bool *uses_host) {
    for (const hri_call_array *array = call->arrays; array; array = array->next) {
        if (array->gpu == call->gpu || array->begin == array->end || array->is_device_table)
            continue;
        HRI_TRY(device->reach(call->gpu, array->name, array->begin, array->end));
        *uses_host |= array->gpu == HRI_HOST;
    }
    return HR_OK;
}

static hr_status enqueue(hri_call *call, const hri_user_kernel *kernel,
                         const hri_loaded_kernel *loaded, const hri_geometry *geometry) {
    const hri_device *device = kernel->program->device;
    hri_bounds bounds;
    hri_bounds_set(&bounds, call, device, call->gpu, call->stream, call->values);
    HRI_TRY(hri_tables_upload(call));
    HRI_TRY(hri_bounds_begin(&bounds, kernel, loaded));
    const hr_status status = device->launch(loaded, geometry, call->stream, bounds.values);
    hri_bounds_end(&bounds, status == HR_OK);
    HRI_TRY(status);
    if (!device->streams)
        return HR_OK;
    device->streams->note_launch(call->signature->name);
    /* This waits before any other call can meet its fault. */
    return call->checked ? device->streams->settle(call->stream, call->signature->name) : HR_OK;
}

static hr_status launch_in(const hri_scope *scope, hri_call *call, hri_program *program,
                           hri_user_kernel *kernel, hri_geometry geometry) {
    const hri_device *device = program->device;
    const hri_loaded_kernel *loaded;
    bool uses_host = false;
    HRI_TRY(check_arrays(device, call, &uses_host));
    HRI_TRY(device->load(scope, program, kernel, &loaded));
    HRI_TRY(hri_geometry_fit_kernel(&geometry, kernel, loaded));
    if (call->checked)
        HRI_TRY(hri_checked_begin(call));
    geometry.checked = call->checked;
    geometry.call = call;
    HRI_TRY(hri_checked_end(call, enqueue(call, kernel, loaded, &geometry)));
    return uses_host ? device->wait(call->gpu, call->stream) : HR_OK;
}

hr_status hri_launch(hri_call *call, hri_user_kernel *kernel, hri_geometry geometry) {
    kernel = hri_kernel_with(kernel, call->bounds);
    hri_program *program = kernel->program;
    if (hri_geometry_is_empty(&geometry))
        return HR_OK;
    hri_scope scope;
    HRI_TRY(hri_geometry_check_block(&geometry));
    if (hri_program_is_for_cpu(program))
        HRI_TRY(hri_call_place_on_cpu(call));
    HRI_TRY(program->device->enter(&call->gpu, &scope));
    hr_status status = launch_in(&scope, call, program, kernel, geometry);
    hri_tables_free(call);
    program->device->leave(&scope);
    return status;
}

static hr_status occupancy_in(const hri_scope *scope, hri_user_kernel *kernel,
                              hri_geometry *geometry, int *shared, double *share) {
    const hri_device *device = kernel->program->device;
    const hri_loaded_kernel *loaded;
    HRI_TRY(device->load(scope, kernel->program, kernel, &loaded));
    HRI_TRY(hri_geometry_fit(geometry, loaded));
    *shared = loaded->static_shared;
    *share = -1;
    if (!device->resident_blocks)
        return HR_OK;
    const int64_t threads = geometry->block[0] * geometry->block[1] * geometry->block[2];
    int blocks;
    HRI_TRY(device->resident_blocks(loaded, (int)threads, geometry->shared, &blocks));
    *share = (double)(blocks * hri_round_up(threads, 32)) / loaded->resident_threads;
    return HR_OK;
}

hr_status hri_occupancy(hri_user_kernel *kernel, hri_geometry geometry, int *shared,
                        double *share) {
    hri_scope scope;
    HRI_TRY(hri_geometry_check_block(&geometry));
    HRI_TRY(kernel->program->device->enter(&(int){HRI_UNCHOSEN}, &scope));
    const hr_status status = occupancy_in(&scope, kernel, &geometry, shared, share);
    kernel->program->device->leave(&scope);
    return status;
}
