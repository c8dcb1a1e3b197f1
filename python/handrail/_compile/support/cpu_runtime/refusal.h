/* Stand-ins for functions that have no work on the CPU device, or that only a GPU can serve. */
#pragma once

#define NOT_SUPPORTED                                                           \
    801 /* cudaErrorNotSupported. NVIDIA's libraries all take it for a failure. \
         */

void hri_runtime_refuse(const char *what);

/* The label gives each its name, whatever a header has declared under that name. */
#define REFUSED(name)                        \
    int refused_##name(void) __asm__(#name); \
    int refused_##name(void) {               \
        hri_runtime_refuse(#name);           \
        return NOT_SUPPORTED;                \
    }

/* For one that puts a status into words. */
#define DESCRIBES_REFUSAL(name)                      \
    const char *refused_##name(void) __asm__(#name); \
    const char *refused_##name(void) {               \
        return "not supported on the CPU";           \
    }

/* For one with nothing to do here, whatever parameters this release gives it. */
#define SUCCEEDS(name)                    \
    int idle_##name(void) __asm__(#name); \
    int idle_##name(void) {               \
        return 0;                         \
    }

#define GIVES_HANDLE(name)    \
    int name(void **handle) { \
        *handle = (void *)1;  \
        return 0;             \
    }
