#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[HRI_MESSAGE_BYTES];

const char *hr_version(void) {
    return HR_VERSION;
}

const char *hr_last_error(void) {
    return message;
}

const char *hr_status_name(hr_status status) {
#define NAME(constant) \
    case constant:     \
        return #constant
    switch (status) {
        NAME(HR_OK);
        NAME(HR_ERROR_ARGUMENT);
        NAME(HR_ERROR_HOST_MEMORY);
        NAME(HR_ERROR_DEVICE_MEMORY);
        NAME(HR_ERROR_NO_DEVICE);
        NAME(HR_ERROR_DEVICE);
        NAME(HR_ERROR_LIBRARY);
        NAME(HR_ERROR_COMPILE);
        NAME(HR_ERROR_MEMORY_FAULT);
        NAME(HR_ERROR_BOUNDS);
        NAME(HR_ERROR_CANCELLED);
        NAME(HR_ERROR_ABORT);
        NAME(HR_ERROR_RACE);
    }
#undef NAME
    return "unknown status";
}

void hri_set_error(const char *format, ...) {
    char text[HRI_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

void hri_outcome_note(hri_outcome *outcome, hr_status status) {
    int expected = HR_OK;
    if (status != HR_OK && atomic_compare_exchange_strong(&outcome->status, &expected, status))
        memcpy(outcome->message, message, sizeof message);
}

bool hri_outcome_failed(const hri_outcome *outcome) {
    return atomic_load(&outcome->status) != HR_OK;
}

hr_status hri_outcome_result(const hri_outcome *outcome) {
    hr_status status = (hr_status)atomic_load(&outcome->status);
    return status == HR_OK ? HR_OK : HRI_FAIL(status, "%s", outcome->message);
}
