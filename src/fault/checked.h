/* Checked mode. A call with `checked` set is complete on return, so that a fault on the GPU belongs
 * to it. With `zoned` too, it runs on shadows of its arrays: see fault/shadow.h. */
#pragma once

#include "core/call.h"

/* Waits for earlier work, and points the arguments at the shadows. Call it before
 * hri_tables_upload. Nothing can wait under graph capture, so there it clears `checked`. */
hr_status hri_checked_begin(hri_call *call);

/* Waits, commits the shadows, and points everything back. It is due after a successful beginning,
 * and gives `status`, the call's own, if that is a failure. */
hr_status hri_checked_end(hri_call *call, hr_status status);
