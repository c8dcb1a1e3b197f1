#include "cpu/machine/races.h"

#include "cpu/machine/history.h"
#include "cpu/machine/order.h"
#include "cpu/machine/report.h"

/* Each check is compiled for shared and for global memory. */
#define SPECIALISED static inline __attribute__((always_inline))

/* In a cell's `write`. ECHOED says that another thread then wrote the same value. */
enum { WRITE, ECHOED, VOLATILE };
/* In its other stamps. A REWRITE left the value as it was, so it races only with a change. */
enum { READ, REWRITE, ATOMIC };

/* An access that is being checked. */
typedef struct visit {
    hr_thread *thread;
    hri_block *block;
    hr_access access;
    bool is_shared;
    uint64_t address;
    hri_cell *cells;
    uint32_t shift;
    hri_stamp stamp; /* with no kind */
} visit;

static uint32_t kind_of(hri_stamp stamp) {
    return (stamp >> HRI_THREAD_BITS) % (1u << HRI_KIND_BITS);
}

static hri_stamp with_kind(hri_stamp stamp, uint32_t kind) {
    return stamp | kind << HRI_THREAD_BITS;
}

static uint32_t site_of(hri_stamp stamp) {
    return (stamp >> (HRI_THREAD_BITS + HRI_KIND_BITS)) % (1u << HRI_SITE_BITS);
}

static hri_stamp stamp_of(const hr_thread *thread, hr_access access) {
    return hri_block_of(thread)->worker->now << HRI_TIME_SHIFT |
           access.site << (HRI_THREAD_BITS + HRI_KIND_BITS) | thread->index;
}

SPECIALISED visit begin(hr_thread *thread, uint64_t address, hr_access access, bool is_shared) {
    hri_block *block = hri_block_of(thread);
    hri_history *history =
        is_shared ? &block->history : hri_history_of_page(block->worker, address);
    if (!history->cells || access.bytes < 1u << history->shift)
        hri_history_refine(block->worker, history, is_shared ? block->shared_end : HRI_PAGE_BYTES,
                           access.bytes);
    const uint64_t offset = is_shared ? address : address % HRI_PAGE_BYTES;
    const hri_stamp stamp = stamp_of(thread, access);
    return (visit){thread,         block,   access,
                   is_shared,      address, history->cells + (offset >> history->shift),
                   history->shift, stamp};
}

SPECIALISED uint32_t cell_count(const visit *v) {
    return (uint32_t)v->access.bytes >> v->shift;
}

SPECIALISED char *memory(const visit *v, uint32_t cell) {
    return (v->is_shared ? v->block->shown.shared + v->address : (char *)v->address) +
           (cell << v->shift);
}

SPECIALISED bool is_unordered(const visit *v, hri_stamp stamp) {
    if (v->is_shared
            ? hri_time_of(stamp) < v->block->floor || hri_thread_of(stamp) == v->thread->index
            : !stamp)
        return false;
    return !hri_is_ordered(stamp, v->thread, v->is_shared);
}

SPECIALISED bool is_written(const visit *v, const hri_cell *cell) {
    return !v->is_shared || hri_time_of(cell->write) >= v->block->start;
}

static __attribute__((cold, noinline)) void race(visit v, uint32_t cell, hri_stamp earlier,
                                                 const char *was, const char *is) {
    hri_block *block = v.block;
    if (hri_clock_has_run_out(block->worker))
        return;
    const uint64_t owner = v.is_shared ? block->number : hri_order_block_of(block, earlier);
    hri_report_race(block, v.is_shared, v.address + (cell << v.shift), v.access,
                    (hri_party){owner, hri_thread_of(earlier), site_of(earlier), was},
                    (hri_party){block->number, v.thread->index, v.access.site, is});
}

/* A thread that echoed a value may read it back. The stamps cannot hold all who did. */
SPECIALISED void check_write_before(const visit *v, uint32_t cell, const char *deed, bool changes) {
    const hri_stamp write = v->cells[cell].write;
    if (!is_unordered(v, write) || kind_of(write) == VOLATILE)
        return;
    if (changes || kind_of(write) != ECHOED || hri_warp_of(v->thread)->wrote < v->block->floor)
        race(*v, cell, write, "wrote", deed);
}

/* `kinds` has a bit for each kind of access that this one races with. */
SPECIALISED void check_others(const visit *v, uint32_t cell, uint32_t kinds, const char *deed) {
    static const char *const deeds[] = {"read", "wrote", "atomically changed", ""};
    const hri_stamp latest = v->cells[cell].latest, other = v->cells[cell].other;
    if (kinds >> kind_of(other) & 1 && is_unordered(v, other))
        race(*v, cell, other, deeds[kind_of(other)], deed);
    if (kinds >> kind_of(latest) & 1 && is_unordered(v, latest))
        race(*v, cell, latest, deeds[kind_of(latest)], deed);
}

/* How hard it is to order an access before this thread's: 0 if that is done, and 3 for a block. */
SPECIALISED int distance(const visit *v, hri_stamp stamp) {
    const hri_time time = hri_time_of(stamp);
    if (!v->is_shared && stamp &&
        (time < v->block->start || hri_order_block_of(v->block, stamp) != v->block->number))
        return 3;
    const uint32_t differing = hri_thread_of(stamp) ^ v->thread->index;
    return time < v->block->floor || !differing ? 0 : differing < HR_WARP ? 1 : 2;
}

/* Of the two earlier accesses, keeps the one that a later write is likelier to race with. */
SPECIALISED void remember(const visit *v, hri_cell *cell, uint32_t kind) {
    if (distance(v, cell->latest) >= distance(v, cell->other))
        cell->other = cell->latest;
    cell->latest = with_kind(v->stamp, kind);
}

/* An element may hold padding, so it counts as written if any of it is. The report waits for the
 * next barrier, since a write before then makes this a race, which has more to say. */
static __attribute__((cold, noinline)) void note_unwritten(visit v) {
    const uint32_t size = v.access.element_bytes;
    for (uint32_t cell = 0; cell < cell_count(&v); cell++)
        if (!is_written(&v, &v.cells[cell]))
            memset(memory(&v, cell), 0, 1u << v.shift);
    if (v.access.flags & HR_MAY_BE_UNWRITTEN || v.address < HR_RESERVED_SHARED ||
        hri_clock_has_run_out(v.block->worker))
        return;
    for (uint32_t at = 0; at < v.access.bytes && !v.block->unwritten.thread; at += size) {
        bool is_excused = v.access.unused >> (at / size) & 1;
        for (uint32_t byte = at; byte < at + size; byte++)
            is_excused |= is_written(&v, &v.cells[byte >> v.shift]);
        if (!is_excused)
            v.block->unwritten = (hri_unwritten){v.thread, (uint32_t)v.address + at, v.access, 0};
    }
}

SPECIALISED bool is_unused(const visit *v, uint32_t cell) {
    const uint32_t size = v->access.element_bytes, unused = v->access.unused;
    if (!unused)
        return false;
    const uint32_t covered = (1u << ((1u << v->shift) + size - 1) / size) - 1;
    return (unused >> ((cell << v->shift) / size) & covered) == covered;
}

SPECIALISED void check_read(hr_thread *thread, uint64_t address, hr_access access, bool is_shared) {
    const visit v = begin(thread, address, access, is_shared);
    bool is_all_written = true;
    for (uint32_t cell = 0; cell < cell_count(&v); cell++) {
        if (is_unused(&v, cell))
            continue;
        is_all_written &= is_written(&v, &v.cells[cell]);
        check_write_before(&v, cell, "read", false);
        check_others(&v, cell, 1u << ATOMIC, "read");
        remember(&v, &v.cells[cell], READ);
    }
    if (!is_all_written)
        note_unwritten(v);
}

static inline bool is_same(const char *one, const char *other, uint32_t shift) {
    return shift == 2 ? memcmp(one, other, 4) == 0 : memcmp(one, other, 1u << shift) == 0;
}

SPECIALISED void check_write(hr_thread *thread, uint64_t address, hr_access access,
                             const char *value, bool is_shared) {
    const visit v = begin(thread, address, access, is_shared);
    hri_warp_of(thread)->wrote = v.block->worker->now;
    for (uint32_t at = 0; at < cell_count(&v); at++) {
        hri_cell *cell = &v.cells[at];
        if (access.flags & HR_VOLATILE) {
            cell->write = with_kind(v.stamp, VOLATILE);
        } else if (is_written(&v, cell) &&
                   is_same(memory(&v, at), value + (at << v.shift), v.shift)) {
            if (kind_of(cell->write) == WRITE && is_unordered(&v, cell->write))
                cell->write = with_kind(cell->write, ECHOED);
            remember(&v, cell, REWRITE);
        } else {
            check_write_before(&v, at, "wrote", true);
            check_others(&v, at, ~0u, "wrote");
            *cell = (hri_cell){.write = v.stamp};
        }
    }
}

SPECIALISED void check_update(hr_thread *thread, uint64_t address, hr_access access,
                              bool is_shared) {
    const visit v = begin(thread, address, access, is_shared);
    bool is_all_written = true;
    for (uint32_t cell = 0; cell < cell_count(&v); cell++)
        is_all_written &= is_written(&v, &v.cells[cell]);
    if (!is_all_written)
        note_unwritten(v);
    for (uint32_t at = 0; at < cell_count(&v); at++) {
        hri_cell *cell = &v.cells[at];
        if (!(access.flags & HR_VOLATILE)) {
            check_write_before(&v, at, "atomically changed", false);
            check_others(&v, at, 1u << READ | 1u << REWRITE, "atomically changed");
            remember(&v, cell, ATOMIC);
        }
        if (!is_written(&v, cell))
            cell->write = with_kind(v.stamp, VOLATILE);
    }
}

/* ---- Each access, with the order that it makes ---- */

typedef enum deed { READS, WRITES, UPDATES } deed;

SPECIALISED void check(hr_thread *thread, uint64_t address, hr_access access, const void *value,
                       deed what, bool is_shared, bool is_watched) {
    if (address & (access.bytes - 1u))
        hri_report_misaligned(thread, address - (is_shared ? HR_RESERVED_SHARED : 0), access);
    const bool is_volatile = access.flags & HR_VOLATILE;
    if (is_watched && what == READS && !is_volatile)
        check_read(thread, address, access, is_shared);
    else if (is_watched && what == WRITES)
        check_write(thread, address, access, value, is_shared);
    else if (is_watched && what == UPDATES)
        check_update(thread, address, access, is_shared);
    if (what == UPDATES || (what == WRITES && is_volatile))
        hri_order_release(thread);
    if (access.flags & HR_ACQUIRES)
        hri_order_acquire(thread);
}

SPECIALISED char *in_shared(hr_thread *thread, uint32_t offset, hr_access access, const void *value,
                            deed what) {
    const hri_block *block = hri_block_of(thread);
    if ((uint64_t)offset + access.bytes > block->shared_end)
        hri_report_outside_shared(thread, offset, access);
    check(thread, offset, access, value, what, true, true);
    return block->shown.shared + offset;
}

static __attribute__((noinline)) char *read_any_shared(hr_thread *thread, uint32_t offset,
                                                       hr_access access) {
    return in_shared(thread, offset, access, NULL, READS);
}

/* Most reads are of one cell, which was written before the last barrier and only read since. */
static char *read_shared(hr_thread *thread, uint64_t address, hr_access access) {
    hri_block *block = hri_block_of(thread);
    const uint32_t offset = (uint32_t)address, shift = block->history.shift;
    if (access.bytes != 1u << shift || access.flags & ~HR_MAY_BE_UNWRITTEN ||
        offset & (access.bytes - 1u) || offset > block->shared_end - access.bytes ||
        !block->history.cells || access.unused)
        return read_any_shared(thread, offset, access);
    hri_cell *cell = &block->history.cells[offset >> shift];
    const hri_time written = hri_time_of(cell->write);
    if (written < block->start || written >= block->floor ||
        (cell->latest | cell->other) & with_kind(0, ATOMIC))
        return read_any_shared(thread, offset, access);
    const visit v = {
        .thread = thread, .block = block, .is_shared = true, .stamp = stamp_of(thread, access)};
    remember(&v, cell, READ);
    return block->shown.shared + offset;
}

static char *write_shared(hr_thread *thread, uint64_t offset, hr_access access, const void *value) {
    return in_shared(thread, (uint32_t)offset, access, value, WRITES);
}

static char *update_shared(hr_thread *thread, uint64_t offset, hr_access access) {
    return in_shared(thread, (uint32_t)offset, access, NULL, UPDATES);
}

SPECIALISED char *anywhere(hr_thread *thread, uint64_t address, hr_access access, const void *value,
                           deed what) {
    const hr_block *block = thread->block;
    const uint64_t offset = address - (uintptr_t)block->shared;
    if (offset < HR_SHARED_WINDOW)
        return what == READS    ? read_shared(thread, offset, access)
               : what == WRITES ? write_shared(thread, offset, access, value)
                                : update_shared(thread, offset, access);
    const bool is_local = address - (uintptr_t)thread->stack < block->stack_bytes;
    check(thread, address, access, value, what, false, block->watch && !is_local);
    return (char *)address;
}

static char *read_generic(hr_thread *thread, uint64_t address, hr_access access) {
    return anywhere(thread, address, access, NULL, READS);
}

static char *write_generic(hr_thread *thread, uint64_t address, hr_access access,
                           const void *value) {
    return anywhere(thread, address, access, value, WRITES);
}

static char *update_generic(hr_thread *thread, uint64_t address, hr_access access) {
    return anywhere(thread, address, access, NULL, UPDATES);
}

const hr_space hri_shared_space = {read_shared, write_shared, update_shared};
const hr_space hri_generic_space = {read_generic, write_generic, update_generic};
