#include "call/cpu_runtime.h"

#include <stdio.h>
#include <stdlib.h>

#include "call/access.h"
#include "call/geometry.h"
#include "call/host.h"
#include "core/threads.h"
#include "cpu/allocations.h"

typedef struct hri_runtime_kernel {
    hri_program *file;
    hri_user_kernel kernel;
    hri_signature unknown; /* for a kernel of a library such as Thrust */
} hri_runtime_kernel;

static bool succeeded(hr_status status) {
    hri_frame *frame = status == HR_OK ? NULL : hri_frame_current();
    if (frame)
        hri_outcome_note(&frame->outcome, status);
    else if (status != HR_OK)
        fprintf(stderr, "handrail: %s\n", hr_last_error());
    return status == HR_OK;
}

static hr_status find_variable(hri_program *program, const char *symbol, void **address) {
    hri_scope scope;
    HRI_TRY(hri_cpu_device.enter(&(int){HRI_HOST}, &scope));
    hr_status status = hri_cpu_device.variable(&scope, program, symbol, address);
    hri_cpu_device.leave(&scope);
    return status;
}

/* Two files may each have a static kernel or variable of one name, so each is a program. */
hri_program *hri_runtime_file(size_t position) {
    const hri_frame *frame = hri_frame_current();
    const hri_program *whole = frame ? frame->program : NULL;
    if (!whole || position >= whole->cpu_library_count)
        return NULL;
    hri_program *file = malloc(sizeof *file);
    if (!file) {
        succeeded(HRI_NO_MEMORY(sizeof *file, "a file's kernels"));
        return NULL;
    }
    *file = (hri_program){.device = whole->device,
                          .cpu_libraries = &whole->cpu_libraries[position],
                          .cpu_library_count = 1,
                          .kernels = whole->kernels,
                          .kernel_count = whole->kernel_count,
                          .borrowed = whole->borrowed,
                          .borrowed_count = whole->borrowed_count};
    return file;
}

static hr_status check_file(const hri_program *file, const char *symbol) {
    return file ? HR_OK
                : HRI_FAIL(HR_ERROR_DEVICE,
                           "%s was compiled beforehand for a GPU, so the CPU device cannot use it. "
                           "Load its source file instead.",
                           symbol);
}

hri_runtime_kernel *hri_runtime_kernel_in(hri_program *file, const char *symbol) {
    if (!succeeded(check_file(file, symbol)))
        return NULL;
    hri_runtime_kernel *made = calloc(1, sizeof *made);
    if (!made) {
        succeeded(HRI_NO_MEMORY(sizeof *made, "a kernel"));
        return NULL;
    }
    const hri_user_kernel *known = hri_program_find(file, symbol);
    made->file = file;
    made->unknown = (hri_signature){.name = symbol, .is_kernel = true};
    made->kernel.symbol = symbol;
    made->kernel.signature = known ? known->signature : &made->unknown;
    return made;
}

void *hri_runtime_variable_in(hri_program *file, const char *symbol) {
    void *address = NULL;
    return succeeded(check_file(file, symbol)) && succeeded(find_variable(file, symbol, &address))
               ? address
               : NULL;
}

static hr_status load(hri_runtime_kernel *kernel, const hri_loaded_kernel **loaded) {
    hri_scope scope;
    HRI_TRY(hri_cpu_device.enter(&(int){HRI_HOST}, &scope));
    hr_status status = hri_cpu_device.load(&scope, kernel->file, &kernel->kernel, loaded);
    hri_cpu_device.leave(&scope);
    return status;
}

bool hri_runtime_limits(hri_runtime_kernel *kernel, int limits[3]) {
    const hri_loaded_kernel *loaded;
    if (!succeeded(load(kernel, &loaded)))
        return false;
    limits[0] = loaded->most_threads;
    limits[1] = loaded->static_shared;
    limits[2] = loaded->most_shared;
    return true;
}

static hr_status launch(hri_runtime_kernel *kernel, hri_geometry geometry, void **values) {
    const hri_loaded_kernel *loaded;
    HRI_TRY(load(kernel, &loaded));
    if (hri_geometry_check_block(&geometry) != HR_OK ||
        hri_geometry_fit(&geometry, loaded) != HR_OK)
        return HRI_FAIL(HR_ERROR_DEVICE, "The launch of %s did not run: %s",
                        kernel->kernel.signature->name, hr_last_error());
    hri_scope scope;
    HRI_TRY(hri_cpu_device.enter(&(int){HRI_HOST}, &scope));
    hr_status status = hri_cpu_device.launch(loaded, &geometry, NULL, values);
    hri_cpu_device.leave(&scope);
    if (status == HR_OK || status == HR_ERROR_MEMORY_FAULT) /* whose message has the name */
        return status;
    return HRI_FAIL(status, "In its launch of %s: %s", kernel->kernel.signature->name,
                    hr_last_error());
}

bool hri_runtime_launch(hri_runtime_kernel *kernel, const unsigned grid[3], const unsigned block[3],
                        void **values, size_t shared) {
    const hri_frame *frame = hri_frame_current();
    hri_geometry geometry = hri_geometry_of(grid, block, shared);
    geometry.checked = frame && frame->call->checked;
    geometry.call = frame ? frame->call : NULL;
    return hri_geometry_is_empty(&geometry) || succeeded(launch(kernel, geometry, values)) || frame;
}

bool hri_runtime_is_argument(const char *address) {
    const hri_frame *frame = hri_frame_current();
    const hri_call_array *array = frame ? hri_call_array_at(frame->call, address) : NULL;
    return array && address < array->end;
}

static hr_status check_access(const char *function, const char *address, size_t bytes,
                              bool writing) {
    if (hri_runtime_is_argument(address))
        return hri_access_check(hri_frame_current()->call, function, address, bytes, writing);
    const hri_cpu_allocation allocation = hri_cpu_allocation_of(address);
    const size_t offset = (uintptr_t)address - (uintptr_t)allocation.begin;
    if (allocation.memory == HRI_PAGEABLE || bytes <= allocation.bytes - offset)
        return HR_OK;
    return HRI_FAIL(HR_ERROR_BOUNDS,
                    "%s of %zu bytes at offset %zu passes the end of a %zu-byte allocation. Check "
                    "the index, and that the count is in bytes.",
                    function, bytes, offset, allocation.bytes);
}

bool hri_runtime_may_access(const char *function, const char *address, size_t bytes, bool writing) {
    return succeeded(check_access(function, address, bytes, writing));
}

void hri_runtime_refuse(const char *what) {
    succeeded(HRI_FAIL(HR_ERROR_DEVICE,
                       "%s needs a GPU, and this code was loaded for the CPU. Avoid that call, or "
                       "load the code with device=\"cuda\" where there is a GPU.",
                       what));
}

int hri_runtime_workers(void) {
    return hri_thread_count();
}
