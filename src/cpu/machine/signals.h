/* How signals reach a kernel on the CPU. */
#pragma once

#include "core/status.h"

/* Asked now and then on a thread that is launching, if set. It gives whether to stop. */
HRI_EXPORT extern bool (*_Atomic hri_cpu_is_interrupted)(void);

/* These two are for the handler of a memory fault. The second makes the launch fail. */
bool hri_cpu_is_in_kernel(void);
_Noreturn void hri_cpu_abandon_kernel(const void *address);
