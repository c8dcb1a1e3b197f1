/* Checks the copies that a host function makes. */
#pragma once

#include "core/call.h"

/* Refuses bytes that leave one of the call's arrays, or a write to one that is read-only. Messages
 * name `function`. */
hr_status hri_access_check(const hri_call *call, const char *function, const char *address,
                           size_t bytes, bool writing);
