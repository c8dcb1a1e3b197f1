/* Lists of arrays, passed as T**. Their tables of addresses are built in host memory, and go to the
 * GPU for a kernel, or where the parameter is declared to be on the device. */
#pragma once

#include "core/call.h"

/* Whether the call has such a parameter, and so needs a GPU even with no array there. */
bool hri_tables_need_gpu(const hri_call *call);

/* Points each such parameter at a copy on call->gpu, which must be entered. Freeing is due even if
 * this fails. */
hr_status hri_tables_upload(hri_call *call);

/* Call it once the work that reads them is queued. */
void hri_tables_free(const hri_call *call);
