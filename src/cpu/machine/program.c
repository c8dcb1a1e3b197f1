#include <dlfcn.h>
#include <stdlib.h>

#include "cpu/machine/launch.h"
#include "cpu/machine/state.h"
#include "cpu/variant.h"

static hr_status open_library(void *handle, const hr_library **library) {
    *library = dlsym(handle, "hr_cpu_library");
    if (!*library || (*library)->abi != HR_CPU_ABI)
        return HRI_FAIL(HR_ERROR_DEVICE, "This code was built for the CPU by another version of "
                                         "handrail. Build it again.");
    if ((*library)->needs_avx2 && hri_cpu_variant() == HRI_BASELINE)
        return HRI_FAIL(HR_ERROR_DEVICE,
                        "This code was built for a CPU with AVX2. Build it again on this one.");
    return HR_OK;
}

static hr_status find_kernel(const hri_program *program, const char *symbol,
                             const hr_kernel **found) {
    for (size_t i = 0; i < program->cpu_library_count; i++) {
        const hr_library *library;
        HRI_TRY(open_library(program->cpu_libraries[i], &library));
        for (*found = library->kernels; (*found)->symbol; ++*found)
            if (strcmp((*found)->symbol, symbol) == 0)
                return (*found)->refusal ? HRI_FAIL(HR_ERROR_DEVICE, "%s", (*found)->refusal)
                                         : HR_OK;
    }
    return HRI_FAIL(HR_ERROR_DEVICE, "The kernel %s was not built for the CPU.", symbol);
}

hr_status hri_cpu_lend_variables(const hri_scope *scope, hri_program *program) {
    for (size_t i = 0; i < program->borrowed_count; i++) {
        const hri_borrowed *each = &program->borrowed[i];
        void *table, *address;
        HRI_TRY(hri_cpu_variable(scope, program, each->table, &table));
        HRI_TRY(hri_cpu_variable(scope, each->owner, each->symbol, &address));
        ((void **)table)[each->slot] = address;
    }
    return HR_OK;
}

hr_status hri_cpu_load(const hri_scope *scope, hri_program *program, hri_user_kernel *kernel,
                       const hri_loaded_kernel **loaded) {
    *loaded = kernel->loaded[0];
    if (*loaded)
        return HR_OK;
    const hr_kernel *found;
    HRI_TRY(find_kernel(program, kernel->symbol, &found));
    HRI_TRY(hri_cpu_lend_variables(scope, program));
    hri_loaded_kernel *kept = malloc(sizeof *kept), *none = NULL;
    if (!kept)
        return HRI_NO_MEMORY(sizeof *kept, "a kernel");
    *kept = (hri_loaded_kernel){.function = (void *)found,
                                .most_threads = (int)found->most_threads,
                                .static_shared = (int)found->static_shared_bytes,
                                .most_shared = HR_SHARED_WINDOW - HR_RESERVED_SHARED};
    if (!atomic_compare_exchange_strong(&kernel->loaded[0], &none, kept))
        free(kept);
    *loaded = kernel->loaded[0];
    return HR_OK;
}

hr_status hri_cpu_variable(const hri_scope *scope, hri_program *program, const char *symbol,
                           void **address) {
    (void)scope;
    for (size_t i = 0; i < program->cpu_library_count; i++) {
        const hr_library *library;
        HRI_TRY(open_library(program->cpu_libraries[i], &library));
        for (const hr_variable *each = library->variables; each->symbol; each++) {
            *address = each->address;
            if (strcmp(each->symbol, symbol) == 0)
                return HR_OK;
        }
    }
    return HRI_FAIL(HR_ERROR_DEVICE, "The variable %s was not built for the CPU.", symbol);
}
