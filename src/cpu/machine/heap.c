#include "cpu/machine/heap.h"

#include <search.h>
#include <stdlib.h>

#include "cpu/machine/order.h"
#include "cpu/machine/report.h"

/* The C library would abort at a bad free, so this knows what is allocated. */
static void *allocated;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int compare(const void *one, const void *other) {
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

void *hri_heap_allocate(hr_thread *thread, uint64_t bytes) {
    void *address = bytes <= PTRDIFF_MAX ? malloc(bytes ? bytes : 1) : NULL;
    pthread_mutex_lock(&lock);
    if (address && !tsearch(address, &allocated, compare)) {
        free(address);
        address = NULL;
    }
    pthread_mutex_unlock(&lock);
    hri_order_acquire(thread); /* Another thread may have had this memory. */
    return address;
}

void hri_heap_free(hr_thread *thread, uint32_t site, void *address) {
    if (!address)
        return;
    pthread_mutex_lock(&lock);
    const bool was_allocated = tdelete(address, &allocated, compare);
    pthread_mutex_unlock(&lock);
    if (!was_allocated)
        hri_report_bad_free(thread, site, address);
    hri_order_release(thread);
    free(address);
}
