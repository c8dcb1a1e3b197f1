/* The control API, and the bookkeeping behind it. */
#include "fake_cuda/driver/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 64, MAX_NAMES = 128, RECENT_LAUNCHES = 64 };

pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;
static fake_counters counters[FAKE_MAX_DEVICES];
static size_t capacities[FAKE_MAX_DEVICES];
static fake_cuda_launch launches[RECENT_LAUNCHES];
static int64_t launch_count;
static char fault[512];

static struct {
    const char *name; /* an entry point's __func__ */
    int64_t count;
} calls[MAX_NAMES];

static struct {
    char name[NAME_BYTES];
    int countdown, code;
    const char *failed;
} injection;

#define LOCK() \
    __attribute__((cleanup(fake_leave), unused)) int held = pthread_mutex_lock(&fake_lock)

/* Compares up to any _v2. An empty pattern matches every name. */
static bool matches(const char *pattern, const char *name) {
    if (strchr(pattern, '*'))
        return !strncmp(pattern, name, strcspn(pattern, "*"));
    size_t length = strcspn(name, "_");
    return !*pattern || (strcspn(pattern, "_") == length && !strncmp(pattern, name, length));
}

int fake_enter(const char *name, int out_of_memory) {
    pthread_mutex_lock(&fake_lock);
    int i = 0;
    while (calls[i].name && calls[i].name != name)
        i++;
    calls[i].name = name;
    calls[i].count++;
    if (injection.countdown <= 0 || !matches(injection.name, name) || --injection.countdown)
        return 0;
    counters[0].injected_failures++;
    injection.failed = name;
    return injection.code ? injection.code : out_of_memory;
}

void fake_leave(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&fake_lock);
}

fake_counters *fake_counts(int device) {
    return &counters[device];
}

size_t fake_capacity(int device) {
    return capacities[device] ? capacities[device] : (size_t)4 << 30;
}

void fake_record_launch(const fake_cuda_launch *launch) {
    launches[launch_count++ % RECENT_LAUNCHES] = *launch;
}

void fake_fault(int error, const char *format, ...) {
    fake_context *context = fake_running();
    if (context->error)
        return;
    context->error = error;
    char text[sizeof fault];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "fake CUDA: device %d: %s\n", context->device, text);
    if (!*fault)
        memcpy(fault, text, sizeof fault);
}

void fake_cuda_fail(const char *name, int nth, int code) {
    LOCK();
    snprintf(injection.name, sizeof injection.name, "%s", name ? name : "");
    injection.countdown = nth;
    injection.code = code;
    injection.failed = NULL;
}

const char *fake_cuda_failed_call(void) {
    LOCK();
    return injection.failed ? injection.failed : "";
}

int64_t fake_cuda_calls(const char *name) {
    LOCK();
    int64_t total = 0;
    for (int i = 0; calls[i].name; i++)
        if (!name || matches(name, calls[i].name))
            total += calls[i].count;
    return total;
}

static int64_t read_counter(const fake_counters *counts, const char *name) {
#define FIELD(field) \
    { #field, counts->field }
    const struct {
        const char *name;
        int64_t value;
    } fields[] = {
        FIELD(launches),
        FIELD(gemms),
        FIELD(bytes_to_device),
        FIELD(bytes_to_host),
        FIELD(bytes_on_device),
        FIELD(pageable_bytes),
        FIELD(peak_device_bytes),
        FIELD(waits),
        FIELD(injected_failures),
        FIELD(device_bytes),
        FIELD(reserved_bytes),
        FIELD(pinned_bytes),
        FIELD(streams),
        FIELD(events),
        FIELD(modules),
        FIELD(cublas_handles),
        FIELD(cublas_descriptors),
        FIELD(queued),
        FIELD(nvrtc_programs),
        FIELD(initialized),
    };
#undef FIELD
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (!strcmp(name, fields[i].name))
            return fields[i].value;
    fprintf(stderr, "fake CUDA: no counter is named %s\n", name);
    abort();
}

int64_t fake_cuda_counter(const char *name, int device) {
    LOCK();
    int64_t total = 0;
    for (int i = 0; i < FAKE_MAX_DEVICES; i++)
        if (device < 0 || device == i)
            total += read_counter(&counters[i], name);
    return total;
}

void fake_cuda_set_capacity(int device, size_t bytes) {
    LOCK();
    for (int i = 0; i < FAKE_MAX_DEVICES; i++)
        if (device < 0 || device == i)
            capacities[i] = bytes;
}

void fake_cuda_reset(void) {
    LOCK();
    for (fake_counters *counts = counters; counts < counters + FAKE_MAX_DEVICES; counts++) {
        memset(counts, 0, offsetof(fake_counters, device_bytes));
        counts->peak_device_bytes = counts->device_bytes;
    }
    memset(calls, 0, sizeof calls);
    injection.countdown = 0;
    launch_count = 0;
    *fault = '\0';
    fake_clear_errors();
}

const char *fake_cuda_fault(void) {
    static _Thread_local char copy[sizeof fault];
    LOCK();
    return memcpy(copy, fault, sizeof fault);
}

int fake_cuda_recent_launch(int age, fake_cuda_launch *launch) {
    LOCK();
    if (age < 0 || age >= launch_count || age >= RECENT_LAUNCHES)
        return 0;
    *launch = launches[(launch_count - 1 - age) % RECENT_LAUNCHES];
    return 1;
}
