/* SHA-256 by the CPU's own instructions. Importing hashlib takes a sixth of a bundle's load. */
#include "ext/ext.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <string.h>

#define WITH_SHA __attribute__((target("sha,ssse3")))

enum { BLOCK = 64 };

static const uint32_t constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

/* The instructions keep the eight words as ABEF and CDGH, each from its highest lane down. */
WITH_SHA static void absorb(__m128i state[2], const char *blocks, size_t count) {
    const __m128i big_endian = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
    for (const char *block = blocks; count; count--, block += BLOCK) {
        __m128i abef = state[0], cdgh = state[1], words[4];
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; i++) {
            __m128i next;
            if (i < 4) {
                next =
                    _mm_shuffle_epi8(_mm_loadu_si128((const void *)(block + 16 * i)), big_endian);
            } else {
                const __m128i last = words[(i + 3) % 4];
                next = _mm_sha256msg1_epu32(words[i % 4], words[(i + 1) % 4]);
                next = _mm_add_epi32(next, _mm_alignr_epi8(last, words[(i + 2) % 4], 4));
                next = _mm_sha256msg2_epu32(next, last);
            }
            words[i % 4] = next;
            next = _mm_add_epi32(next, _mm_loadu_si128((const void *)&constants[4 * i]));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, next);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(next, 0x0e));
        }
        state[0] = _mm_add_epi32(state[0], abef);
        state[1] = _mm_add_epi32(state[1], cdgh);
    }
}

static void digest(const char *bytes, size_t size, uint32_t result[8]) {
    static const int lanes[8] = {3, 2, 7, 6, 1, 0, 5, 4}; /* of A to H */
    static const uint32_t start[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                      0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    union {
        __m128i vectors[2];
        uint32_t words[8];
    } state;
    for (int i = 0; i < 8; i++)
        state.words[lanes[i]] = start[i];
    absorb(state.vectors, bytes, size / BLOCK);

    const uint64_t bits = __builtin_bswap64((uint64_t)size * 8);
    const size_t rest = size % BLOCK, count = rest < BLOCK - sizeof bits ? 1 : 2;
    char ending[2 * BLOCK] = {0};
    memcpy(ending, bytes + size - rest, rest);
    ending[rest] = (char)0x80;
    memcpy(ending + count * BLOCK - sizeof bits, &bits, sizeof bits);
    absorb(state.vectors, ending, count);
    for (int i = 0; i < 8; i++)
        result[i] = __builtin_bswap32(state.words[lanes[i]]);
}

static bool has_instructions(void) {
    static int known = -1; /* Asking is slow in a virtual machine. */
    unsigned a, b, c, d;
    if (known < 0)
        known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_SHA;
    return known;
}
#endif

/* bytes -> their digest, or None if this CPU lacks the instructions */
static PyObject *sha256(PyObject *Py_UNUSED(module), PyObject *content) {
#ifdef __x86_64__
    if (has_instructions()) {
        Py_buffer buffer;
        uint32_t result[8];
        if (PyObject_GetBuffer(content, &buffer, PyBUF_SIMPLE) < 0)
            return NULL;
        PyThreadState *thread = buffer.len > 1 << 16 ? PyEval_SaveThread() : NULL;
        digest(buffer.buf, (size_t)buffer.len, result);
        if (thread)
            PyEval_RestoreThread(thread);
        PyBuffer_Release(&buffer);
        return PyBytes_FromStringAndSize((const char *)result, sizeof result);
    }
#endif
    (void)content;
    Py_RETURN_NONE;
}

PyMethodDef hrpy_sha256_methods[] = {{"sha256", sha256, METH_O, NULL}, {0}};
