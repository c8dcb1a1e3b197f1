/* Lets Ctrl-C stop a kernel on the CPU. */
#include "ext/ext.h"

#include "cpu/machine/signals.h"
#include "ext/ops/exit.h"

/* A signal handler's exception stays set. A thread that Python does not know has no handlers, and
 * the one that holds the GIL may be waiting for it. */
static bool is_interrupted(void) {
    if (hrpy_work_is_moot() || !hrpy_visit_begin())
        return hrpy_work_is_moot();
    bool stops = false;
    if (PyGILState_GetThisThreadState()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        stops = PyErr_Occurred() || PyErr_CheckSignals() < 0;
        PyGILState_Release(state);
    }
    hrpy_visit_end();
    return stops;
}

void hrpy_interrupt_init(void) {
    hri_cpu_is_interrupted = is_interrupted;
}
