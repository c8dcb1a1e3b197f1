/* Which bytes each pointer of a launch may reach. */
#pragma once

#include "core/bounds.h"
#include "core/call.h"

/* `call` is NULL for a launch by a thread that handrail did not call. In a kernel's own call, each
 * pointer is known to be one array's. In a host function's, only its value shows that. */

/* For the pointer that is stored at `slot`. */
void hri_extent_of(const hri_call *call, const void *slot, bool is_sure, hri_region *extent);

/* For the pointers that a kernel reads from memory. The caller frees `*table`. */
hr_status hri_extents_table(const hri_call *call, hri_lookups lookups, hri_region **table,
                            size_t *count);
