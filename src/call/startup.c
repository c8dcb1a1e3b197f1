#include "call/startup.h"

#include <dlfcn.h>
#include <unistd.h>

#include "call/host.h"
#include "fault/guard/stand_ins.h"

typedef void constructor(int count, char **arguments, char **environment);

/* These two are trampolines. */

static void open_library(void *path, void **values, void *result, hri_exception_report *report) {
    (void)result, (void)report;
    if (path)
        *values = dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

HRI_TRANSPARENT static void construct(void *function, void **values, void *result,
                                      hri_exception_report *report) {
    (void)values, (void)result, (void)report;
    if (function)
        ((constructor *)function)(0, (char *[]){NULL}, environ);
}

static hr_status run_constructors(hri_call *call, hri_library library, hri_watched *watched,
                                  hri_program *program) {
    const uintptr_t offset = hri_library_entry(library, HRI_DEFERRED_TAGS + DT_INIT_ARRAY);
    const uintptr_t bytes = hri_library_entry(library, HRI_DEFERRED_TAGS + DT_INIT_ARRAYSZ);
    void *const *constructors = (void *const *)(library->l_addr + offset);
    for (size_t i = 0; i < bytes / sizeof *constructors; i++) {
        hri_host_function function = {constructors[i], construct, program, watched};
        hr_status status = hri_host_call(call, &function);
        if (status != HR_OK) {
            hri_watched_spoil(watched, "one of its static constructors failed");
            return status;
        }
    }
    return HR_OK;
}

hr_status hri_startup_open(hri_call *call, const char *path, hri_program *program) {
    void *handle = NULL, **values = call->values;
    call->values = &handle;
    hr_status status = hri_host_call(call, &(hri_host_function){(void *)path, open_library, 0, 0});
    call->values = values;
    void (*attach)(hri_program *, hri_shim *) = NULL;
    if (handle && program)
        *(void **)&attach = dlsym(handle, "hr_shim_attach");
    if (attach)
        attach(program, &program->shim);
    hri_library library;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library) != 0 ||
        !hri_library_entry(library, HRI_DEFERRED_TAGS + DT_INIT_ARRAY))
        return status;
    hri_watched *watched;
    HRI_TRY(hri_stand_ins_watch(library->l_ld, &watched));
    return hri_watched_begin_start(watched) ? run_constructors(call, library, watched, program)
                                            : hri_watched_check(watched);
}
