#include "call/extents.h"

#include <stdlib.h>

#include "call/allocations.h"

static bool is_direct(const hri_call *call) {
    return call && call->signature->is_kernel;
}

static hri_region extent_of_array(const hri_call_array *array) {
    hri_region extent = {.from = (int64_t)array->begin,
                         .begin = (int64_t)array->begin,
                         .size = array->end - array->begin,
                         .element_size = (uint32_t)hri_call_element_size(array)};
    memcpy(extent.name, array->name, strnlen(array->name, sizeof extent.name));
    return extent;
}

static int64_t end_of(const hri_region *extent) {
    return extent->begin + extent->size;
}

/* Makes `whole` cover both. It keeps the name of the one that reaches furthest. */
static void widen(hri_region *whole, const hri_region *other) {
    const int64_t begin = hri_min(whole->begin, other->begin);
    if (end_of(other) > end_of(whole))
        *whole = *other;
    whole->lead += whole->begin - begin;
    whole->size = end_of(whole) - begin;
    whole->begin = begin;
}

static void include(hri_region *whole, const hri_region *other) {
    if (whole->begin)
        widen(whole, other);
    else
        *whole = *other;
}

/* A pointer to the end of an array may also be the start of what follows, and so may reach both.
 * If nothing that is known follows, it is not followed. */
static bool find_by_value(const hri_call *call, int64_t address, hri_region *extent) {
    *extent = (hri_region){0};
    for (const hri_call_array *array = call && !is_direct(call) ? call->arrays : NULL; array;
         array = array->next) {
        if ((int64_t)array->begin <= address && address <= (int64_t)array->end) {
            const hri_region own = extent_of_array(array);
            include(extent, &own);
        }
    }
    hri_region allocations[2];
    const size_t count = hri_allocations_list(address, address, allocations, 2);
    for (size_t i = 0; i < count && i < 2; i++)
        include(extent, &allocations[i]);
    return extent->begin && address < end_of(extent);
}

void hri_extent_of(const hri_call *call, const void *slot, bool is_sure, hri_region *extent) {
    int64_t address;
    memcpy(&address, slot, sizeof address);
    const hri_call_array *array = is_direct(call) ? call->arrays : NULL;
    while (array && array->slot != slot)
        array = array->next;
    if (array)
        *extent = extent_of_array(array);
    else if (address == 0 && is_sure)
        *extent = (hri_region){0};
    else if (address == 0 || !find_by_value(call, address, extent))
        *extent = (hri_region){.begin = HRI_LOWEST_ADDRESS, .size = HRI_ANY_SIZE};
    extent->from = address;
}

static bool is_argument(const hri_call *call, const hri_call_array *array) {
    for (size_t i = 0; i < call->signature->count; i++)
        if ((uintptr_t)array->slot - (uintptr_t)call->values[i] <
            call->signature->parameters[i].type->size)
            return true;
    return false;
}

/* A table that the kernel was given as numbers may point into an array of which an argument is only
 * a slice. So an argument counts only if the kernel or host code can have stored its address. */
static bool may_be_stored(const hri_call *call, const hri_call_array *array, hri_lookups lookups) {
    return array->begin &&
           (!is_direct(call) || lookups == HRI_ANY_LOOKUPS || !is_argument(call, array));
}

static int by_address(const void *left, const void *right) {
    const hri_region *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* `table` has room for NULL's, and for two for each of the sorted `extents`. */
static size_t fill(hri_region *table, hri_region *extents, size_t count, bool are_starts) {
    size_t used = 1;
    for (size_t i = 0; i < count;) {
        hri_region whole = extents[i++];
        while (i < count && (extents[i].begin < end_of(&whole) || extents[i].begin == whole.begin))
            widen(&whole, &extents[i++]);
        whole.from = whole.begin;
        if (!are_starts && end_of(&table[used - 1]) == whole.begin) {
            table[used] = whole;
            widen(&table[used], &table[used - 1]);
            table[used++].from = whole.from++;
        }
        table[used++] = whole;
    }
    return used;
}

hr_status hri_extents_table(const hri_call *call, hri_lookups lookups, hri_region **table,
                            size_t *count) {
    const size_t allocations = hri_allocations_list(0, INT64_MAX, NULL, 0);
    size_t most = allocations, found = 0;
    for (const hri_call_array *array = call ? call->arrays : NULL; array; array = array->next)
        most++;
    const size_t bytes = (3 * most + 1) * sizeof **table;
    if (!(*table = malloc(bytes)))
        return HRI_NO_MEMORY(bytes, "the extents of a launch");
    hri_region *extents = *table + 2 * most + 1;
    for (const hri_call_array *array = call ? call->arrays : NULL; array; array = array->next)
        if (may_be_stored(call, array, lookups))
            extents[found++] = extent_of_array(array);
    const size_t now = hri_allocations_list(0, INT64_MAX, extents + found, allocations);
    found += now < allocations ? now : allocations;
    qsort(extents, found, sizeof *extents, by_address);
    (*table)[0] = (hri_region){0};
    *count = fill(*table, extents, found, is_direct(call) && lookups != HRI_ANY_LOOKUPS);
    return HR_OK;
}
