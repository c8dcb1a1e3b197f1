/* The CPU as a device. Its work is complete on return, so it has no streams. */
#include "core/device.h"

#include <stdlib.h>

#include "core/strided.h"
#include "cpu/allocations.h"
#include "cpu/machine/launch.h"

static hr_status allocate(int gpu, void *stream, int64_t bytes, char **address) {
    (void)gpu, (void)stream;
    *address = malloc((size_t)bytes);
    return *address ? HR_OK : HRI_NO_MEMORY(bytes, "a copy of an array");
}

static void release(int gpu, void *stream, char *address) {
    (void)gpu, (void)stream;
    free(address);
}

static hr_status copy(const hri_tensor *dst, const hri_tensor *src, void *stream) {
    (void)stream;
    hri_copy_on_host(dst, src);
    return HR_OK;
}

static hr_status enter(int *gpu, hri_scope *scope) {
    *gpu = HRI_HOST;
    *scope = (hri_scope){0};
    return HR_OK;
}

static void leave(hri_scope *scope) {
    (void)scope;
}

/* A call asks this only about an array that is elsewhere. */
static hr_status reach(int gpu, const char *name, const char *begin, const char *end) {
    (void)gpu, (void)begin, (void)end;
    return HRI_REFUSE("%s is on a GPU, but the kernel runs on the CPU. Copy it to the host, or "
                      "load the code with device=\"cuda\".",
                      name);
}

static hr_status wait_for_nothing(int gpu, void *stream) {
    (void)gpu, (void)stream;
    return HR_OK;
}

const hri_device hri_cpu_device = {.allocate = allocate,
                                   .free = release,
                                   .copy = copy,
                                   .enter = enter,
                                   .leave = leave,
                                   .reach = reach,
                                   .locate = hri_cpu_locate,
                                   .load = hri_cpu_load,
                                   .variable = hri_cpu_variable,
                                   .launch = hri_cpu_launch,
                                   .wait = wait_for_nothing};
