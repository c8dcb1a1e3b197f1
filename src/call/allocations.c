#include "call/allocations.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct range {
    int64_t begin, end;
} range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static range *ranges; /* in order, and not overlapping */
static size_t capacity;
static atomic_size_t count;

/* The index of the first that ends at or after `address`. */
static size_t first_reaching(int64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ranges[middle].end < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives the place of what it removed. */
static size_t remove_overlapping(range gone) {
    const size_t first = first_reaching(gone.begin + 1);
    size_t last = first;
    while (last < count && ranges[last].begin < gone.end)
        last++;
    if (last > first)
        memmove(ranges + first, ranges + last, (count - last) * sizeof *ranges);
    count -= last - first;
    return first;
}

/* Without memory it notes nothing, and pointers into the allocation go unchecked. */
void hri_allocations_note(const void *begin, size_t bytes) {
    const range added = {(int64_t)begin, (int64_t)begin + (int64_t)bytes};
    if (!begin || bytes == 0)
        return;
    pthread_mutex_lock(&lock);
    const size_t at = remove_overlapping(added); /* Other code has freed those. */
    range *larger =
        count == capacity ? realloc(ranges, (2 * capacity + 16) * sizeof *ranges) : NULL;
    if (larger) {
        ranges = larger;
        capacity = 2 * capacity + 16;
    }
    if (count < capacity) {
        memmove(ranges + at + 1, ranges + at, (count++ - at) * sizeof *ranges);
        ranges[at] = added;
    }
    pthread_mutex_unlock(&lock);
}

void hri_allocations_forget(const void *begin) {
    pthread_mutex_lock(&lock);
    remove_overlapping((range){(int64_t)begin, begin ? (int64_t)begin + 1 : INT64_MAX});
    pthread_mutex_unlock(&lock);
}

size_t hri_allocations_list(int64_t low, int64_t high, hri_region *extents, size_t room) {
    if (atomic_load_explicit(&count, memory_order_relaxed) == 0)
        return 0;
    size_t found = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = first_reaching(low); i < count && ranges[i].begin <= high; i++, found++)
        if (found < room)
            extents[found] = (hri_region){.from = ranges[i].begin,
                                          .begin = ranges[i].begin,
                                          .size = ranges[i].end - ranges[i].begin};
    pthread_mutex_unlock(&lock);
    return found;
}
