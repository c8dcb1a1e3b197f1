/* Kernels become shared libraries, by the CPU device's translation. */
#ifndef FAKE_TRANSLATE_H
#define FAKE_TRANSLATE_H

#include "fake_cuda/driver/state.h"

/* What the fake NVRTC gives for a cubin is this header, and then such a library. */
#define FAKE_CUBIN_MAGIC "FakeCubin"
typedef struct fake_cubin {
    char magic[16];
    size_t bytes;
} fake_cubin;

typedef struct fake_bytes {
    char *data;
    size_t size;
} fake_bytes;

/* translate.py explains `kind` and `input`. The output, which the caller frees, is the library; or
 * a message, if this returns false. Needs no lock. */
FAKE_EXPORT bool fake_translate(const char *kind, fake_bytes input, fake_bytes *output);

/* `pattern` is as for mkstemp. */
bool fake_write_temporary(char *pattern, fake_bytes content);

#endif
