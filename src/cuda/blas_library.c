#include "cuda/blas_library.h"

#include "core/library.h"
#include "core/once.h"
#include "cuda/sticky.h"
#include "cuda/toolkit.h"

hri_cublas_table hri_cublas;
static const char *(*status_name)(int status);
static hri_once opening;

hr_status hri_cublas_check(int result, const char *function) {
    if (result == 0)
        return HR_OK;
    if (result == HRI_CUBLAS_STATUS_ALLOC_FAILED)
        return HRI_FAIL(HR_ERROR_DEVICE_MEMORY,
                        "Out of GPU memory in %s. Free some, or use device=\"cpu\".", function);
    return hri_sticky_or(HRI_FAIL(HR_ERROR_LIBRARY, "%s failed with %s (%d).", function,
                                  status_name ? status_name(result) : "a cuBLAS status", result));
}

static hr_status open_cublas(bool *lasting) {
    static const hri_symbol symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(hri_cublas_table, name)},
        HRI_CUBLAS_FUNCTIONS(X)
#undef X
    };
    void *library;
    HRI_TRY(hri_toolkit_open("cublas", &library, lasting));
    *lasting = true;
    /* cuBLAS depends on cuBLASLt, so this finds the functions of both. */
    if (!hri_library_resolve(library, symbols, sizeof symbols / sizeof *symbols, &hri_cublas))
        return HR_ERROR_NO_DEVICE;
    hri_library_resolve(library, &(hri_symbol){"cublasGetStatusName", 0}, 1, (void *)&status_name);
    return HR_OK;
}

hr_status hri_blas_open(void) {
    return hri_once_run(&opening, open_cublas);
}
