/* How many CPUs this process may use, and how many of them are idle. */
#pragma once

#include "core/status.h"

/* Those in its affinity mask, or fewer under a cgroup's quota, as they were on first use. */
HRI_EXPORT int hri_usable_cpus(void);

/* How many of those run nothing just now, apart from `spare` threads of the process that would
 * take on new work. The calling thread's CPU is busy. What cannot be learnt counts as idle. */
HRI_EXPORT int hri_idle_cpus(int spare);
