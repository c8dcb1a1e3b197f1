#include "call/bounds.h"

#include <stdlib.h>

#include "call/extents.h"

#define LAUNCH_SHIFT 40

static atomic_uint_least64_t launches;

static int64_t floor_div(int64_t a, int64_t b) {
    return b & (b - 1) ? a / b - (a % b < 0) : a >> __builtin_ctzll((unsigned long long)b);
}

static void write_limits(char *argument, const hri_bounds_limits *asked, const hri_region *extent,
                         bool is_sure) {
    int64_t pair[2] = {extent->begin - asked->low, extent->begin + extent->size - asked->high};
    const bool is_pointer = is_sure || extent->size != HRI_ANY_SIZE;
    if (asked->scale) {
        /* An unknown pointer may be any number, so these may wrap. */
        const int64_t least = (int64_t)((uint64_t)extent->from - (uint64_t)pair[0]),
                      most = (int64_t)((uint64_t)pair[1] - (uint64_t)extent->from);
        pair[0] = hri_max(-floor_div(least | (least == INT64_MIN), asked->scale),
                          asked->is_signed ? INT32_MIN : 0);
        pair[1] = hri_min(floor_div(most, asked->scale), asked->is_signed ? INT32_MAX : UINT32_MAX);
    }
    if (pair[0] > pair[1] || (is_pointer && extent->from & (asked->alignment - 1)))
        pair[0] = 1, pair[1] = 0;
    if (asked->scale)
        memcpy(argument + asked->at, (uint32_t[]){(uint32_t)pair[0], (uint32_t)pair[1]}, 8);
    else
        memcpy(argument + asked->at, pair, sizeof pair);
}

static hr_status write_table(hri_bounds *bounds, hri_bounds_head *head) {
    const hri_bounds_layout *layout = bounds->checks->layout;
    const hri_streams *streams = bounds->device->streams;
    size_t count;
    HRI_TRY(hri_extents_table(bounds->call, (hri_lookups)layout->lookups, &bounds->table, &count));
    bool outlives = bounds->is_graph_node;
    if (count > HRI_TABLE_ROOM && streams && !outlives)
        HRI_TRY(streams->is_capturing(bounds->gpu, bounds->stream, &outlives));
    head->table_count = count > HRI_TABLE_ROOM && outlives ? 1 : count;
    const size_t bytes = head->table_count * sizeof(hri_region);
    if (head->table_count <= HRI_TABLE_ROOM) {
        head->table = (uint64_t)layout->size - HRI_TABLE_ROOM * sizeof(hri_region);
        memset((char *)head + head->table, 0, HRI_TABLE_ROOM * sizeof(hri_region));
        memcpy((char *)head + head->table, bounds->table, bytes);
        return HR_OK;
    }
    head->table = (uintptr_t)bounds->table;
    if (!streams)
        return HR_OK;
    HRI_TRY(bounds->device->allocate(bounds->gpu, bounds->stream, (int64_t)bytes,
                                     &bounds->device_table));
    head->table = (uintptr_t)bounds->device_table;
    return streams->upload(bounds->stream, bounds->device_table, (const char *)bounds->table,
                           (int64_t)bytes);
}

static hr_status write_argument(hri_bounds *bounds, hri_bounds_head *head) {
    const hri_bounds_layout *layout = bounds->checks->layout;
    const uint64_t serial = atomic_fetch_add_explicit(&launches, 1, memory_order_relaxed);
    *head = (hri_bounds_head){.record = bounds->loaded->record,
                              .launch = (serial % ((1 << 24) - 2) + 1) << LAUNCH_SHIFT,
                              .flag = bounds->loaded->flag};
    if (!bounds->device->streams) {
        head->record = memset(&bounds->record, 0, offsetof(hri_record, slots));
        head->flag = &bounds->flag;
    }
    hri_region *extents = (hri_region *)(head + 1);
    for (int64_t i = 0; i < layout->pointer_count; i++) {
        const hri_bounds_pointer *pointer = &layout->pointers[i];
        const char *slot = (const char *)bounds->values[pointer->parameter] + pointer->offset;
        hri_extent_of(bounds->call, slot, pointer->is_sure, &extents[i]);
    }
    const hri_bounds_limits *limits = (const void *)(layout->pointers + layout->pointer_count);
    for (int64_t i = 0; i < layout->limit_count; i++)
        write_limits((char *)head, &limits[i], &extents[limits[i].extent],
                     layout->pointers[limits[i].extent].is_sure);
    return layout->lookups ? write_table(bounds, head) : HR_OK;
}

hr_status hri_bounds_begin(hri_bounds *bounds, const hri_user_kernel *kernel,
                           const hri_loaded_kernel *loaded) {
    const hri_checks *only = kernel->check_count ? kernel->checks : NULL;
    const hri_checks *checks = bounds->device->streams ? loaded->checks : only;
    bounds->loaded = loaded;
    bounds->checks = checks && checks->layout ? checks : NULL;
    if (!bounds->checks)
        return HR_OK;
    bounds->table = NULL;
    bounds->spilled = bounds->device_table = NULL;
    const size_t count = (size_t)checks->layout->parameter_count,
                 size = (size_t)checks->layout->size;
    const size_t bytes = size + (count + 1) * sizeof(void *);
    char *room = bytes <= sizeof bounds->room ? bounds->room : (bounds->spilled = malloc(bytes));
    bounds->record.best = 0;
    const hr_status status = room ? write_argument(bounds, (hri_bounds_head *)room)
                                  : HRI_NO_MEMORY(bytes, "the extents of a launch");
    if (status != HR_OK) {
        hri_bounds_end(bounds, false);
        bounds->checks = NULL;
        return status;
    }
    void **values = (void **)(room + size);
    for (size_t i = 0; i < count; i++)
        values[i] = bounds->values[i];
    values[count] = room;
    bounds->values = values;
    return HR_OK;
}

void hri_bounds_end(hri_bounds *bounds, bool was_launched) {
    const hri_streams *streams = bounds->device->streams;
    if (!bounds->checks)
        return;
    if (bounds->device_table)
        bounds->device->free(bounds->gpu, bounds->stream, bounds->device_table);
    free(bounds->table);
    free(bounds->spilled);
    if (!streams)
        hri_reports_add(bounds->checks, &bounds->record, bounds->call != NULL);
    /* So the usual bug is raised from the call that has it. */
    atomic_bool *has_waited = &((hri_loaded_kernel *)bounds->loaded)->has_waited;
    if (streams && was_launched && !atomic_load_explicit(has_waited, memory_order_relaxed))
        *has_waited = streams->wait_briefly(bounds->gpu, bounds->stream);
}

bool hri_bounds_may_have_failed(void) {
    return hri_reports_kept() || hri_cuda_device.streams->has_reports();
}

void hri_bounds_collect(void) {
    hri_cuda_device.streams->collect_reports();
}
