/* Runs kernels that were translated from PTX, with their blocks on all cores. */
#pragma once

#include "core/device.h"

/* As in hri_device. */
hr_status hri_cpu_load(const hri_scope *scope, hri_program *program, hri_user_kernel *kernel,
                       const hri_loaded_kernel **loaded);
hr_status hri_cpu_variable(const hri_scope *scope, hri_program *program, const char *symbol,
                           void **address);
hr_status hri_cpu_lend_variables(const hri_scope *scope, hri_program *program);
hr_status hri_cpu_launch(const hri_loaded_kernel *kernel, const hri_geometry *geometry,
                         void *stream, void **values);
