/* A memcpy that works on any memory, and returns a status where memcpy would crash. */
#pragma once

#include "core/status.h"

/* Does what hr_read describes, and messages call it `function`. It does not wait for the work on
 * `ordered_gpu`, for which the caller has waited already; that may be HRI_HOST. */
HRI_EXPORT hr_status hri_access_copy(const char *function, void *dst, const void *src, size_t bytes,
                                     int ordered_gpu);

/* Whether the host can read all of a C string, with its terminator. */
HRI_EXPORT bool hri_is_readable_text(const char *text);
