/* handrail copies with fewer threads on a busy or small machine, so tests of them make one up. */
#ifndef FAILURES_LOAD_H
#define FAILURES_LOAD_H

#include "fake_cuda/fake_cuda.h"

/* From now on, /proc/loadavg shows handrail this many runnable threads. */
FAKE_EXPORT void failures_pretend_load(int runnable);

/* Before handrail's first use of threads. The machine has `cpus`, of which `allowed` are in the
 * process's mask, and its files about cgroups are under the folder `root`. */
FAKE_EXPORT void failures_pretend_machine(const char *root, int cpus, int allowed);

#endif
