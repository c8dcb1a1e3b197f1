/* handrail copies with fewer threads on a busy machine, so tests of those threads set the load. */
#ifndef FAILURES_LOAD_H
#define FAILURES_LOAD_H

#include "fake_cuda/fake_cuda.h"

/* From now on, /proc/loadavg shows handrail this many runnable threads. */
FAKE_EXPORT void failures_pretend_load(int runnable);

#endif
