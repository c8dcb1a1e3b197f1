#include "core/strided.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/threads.h"

#define TASK_BYTES (INT64_C(1) << 20)
#define LINE_BYTES 64
#define PREFETCH_BYTES 2048

HRI_INLINE void copy_elements(char *dst, int64_t dst_step, const char *src, int64_t src_step,
                              int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(dst + i * dst_step * size, src + i * src_step * size, (size_t)size);
}

static void copy_row(char *dst, int64_t dst_step, const char *src, int64_t src_step, int64_t count,
                     int64_t size) {
    if (dst_step == 1 && src_step == 1)
        memcpy(dst, src, (size_t)(count * size));
    else if (size == 1)
        copy_elements(dst, dst_step, src, src_step, count, 1);
    else if (size == 2)
        copy_elements(dst, dst_step, src, src_step, count, 2);
    else if (size == 4)
        copy_elements(dst, dst_step, src, src_step, count, 4);
    else if (size == 8)
        copy_elements(dst, dst_step, src, src_step, count, 8);
    else
        copy_elements(dst, dst_step, src, src_step, count, 16);
}

#ifdef __x86_64__
/* A memcpy that does not read the destination first. It also prefetches into `next`, the following
 * row, since the hardware's prefetcher starts afresh on every page. */
HRI_INLINE void stream_lines(char *dst, const char *src, int64_t bytes, const char *next,
                             void stream_line(char *dst, const char *src)) {
    int64_t at = (int64_t)(-(uintptr_t)dst % LINE_BYTES);
    memcpy(dst, src, (size_t)at);
    for (; at + LINE_BYTES <= bytes; at += LINE_BYTES) {
        int64_t ahead = at + PREFETCH_BYTES;
        _mm_prefetch(ahead < bytes ? src + ahead : next + (ahead - bytes), _MM_HINT_T1);
        stream_line(dst + at, src + at);
    }
    memcpy(dst + at, src + at, (size_t)(bytes - at));
}

static void stream_line_sse2(char *dst, const char *src) {
    for (size_t at = 0; at < LINE_BYTES; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(dst + at), _mm_loadu_si128((const __m128i *)(src + at)));
}

#define AVX512 __attribute__((target("avx512f")))

AVX512 static void stream_line_avx512(char *dst, const char *src) {
    _mm512_stream_si512((__m512i *)dst, _mm512_loadu_si512(src));
}

AVX512 static void stream_row_avx512(char *dst, const char *src, int64_t bytes, const char *next) {
    stream_lines(dst, src, bytes, next, stream_line_avx512);
}

static void stream_row(char *dst, const char *src, int64_t bytes, const char *next) {
    if (__builtin_cpu_supports("avx512f"))
        stream_row_avx512(dst, src, bytes, next);
    else
        stream_lines(dst, src, bytes, next, stream_line_sse2);
}
#else
static void stream_row(char *dst, const char *src, int64_t bytes, const char *next) {
    (void)next;
    memcpy(dst, src, (size_t)bytes);
}
#endif

static char *address_of(const hri_tensor *tensor, int64_t position) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis > 0; axis--) {
        offset += position % tensor->shape[axis] * tensor->strides[axis];
        position /= tensor->shape[axis];
    }
    return tensor->data + (offset + position * tensor->strides[0]) * hri_type_size(tensor->type);
}

void hri_copy_span(const hri_tensor *dst, const hri_tensor *src, int64_t first, int64_t count,
                   bool streaming) {
    const int last = dst->rank - 1;
    const int64_t size = hri_type_size(dst->type), end = first + count;
    streaming = streaming && dst->strides[last] == 1 && src->strides[last] == 1;
    const char *from = address_of(src, first);
    for (int64_t at = first; at < end;) {
        int64_t run = hri_min(end - at, dst->shape[last] - at % dst->shape[last]);
        const char *next = at + run < end ? address_of(src, at + run) : from;
        if (streaming && run * size >= PREFETCH_BYTES)
            stream_row(address_of(dst, at), from, run * size, next);
        else
            copy_row(address_of(dst, at), dst->strides[last], from, src->strides[last], run, size);
        from = next;
        at += run;
    }
#ifdef __x86_64__
    _mm_sfence();
#endif
}

typedef struct host_copy {
    hri_tensor dst, src;
    int64_t count, per_task;
} host_copy;

static void copy_task(void *context, int64_t index, int worker) {
    (void)worker;
    const host_copy *copy = context;
    int64_t first = index * copy->per_task;
    hri_copy_span(&copy->dst, &copy->src, first, hri_min(copy->per_task, copy->count - first),
                  false);
}

void hri_copy_on_host(const hri_tensor *dst, const hri_tensor *src) {
    host_copy copy = {*dst, *src, 0, TASK_BYTES / hri_type_size(dst->type)};
    hri_tensor_simplify_pair(&copy.dst, &copy.src);
    copy.count = hri_tensor_count(&copy.dst);
    hri_parallel_for(hri_ceil_div(copy.count, copy.per_task), HRI_MAX_THREADS, copy_task, &copy);
}
