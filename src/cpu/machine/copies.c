#include "cpu/machine/copies.h"

#include <stdlib.h>

#include "cpu/machine/races.h"
#include "cpu/machine/stop.h"

typedef struct copy {
    char value[16];
    hr_access access;
    uint32_t to;
    int64_t group;
} copy;

typedef struct hri_copies {
    size_t count, room;
    int64_t group; /* the one that is not yet committed */
    copy pending[];
} hri_copies;

static hri_copies *copies_of(const hr_thread *thread) {
    return hri_block_of(thread)->lanes[thread->index].copies;
}

static hri_copies *with_room(const hr_thread *thread) {
    hri_block *block = hri_block_of(thread);
    hri_copies *old = copies_of(thread);
    if (old && old->count < old->room)
        return old;
    const hri_copies head = {old ? old->count : 0, old ? 2 * old->room : 8, old ? old->group : 0};
    const size_t bytes = sizeof head + head.room * sizeof(copy);
    hri_copies *copies = hri_worker_need(block->worker, realloc(old, bytes), bytes);
    *copies = head;
    block->has_copies = true;
    return block->lanes[thread->index].copies = copies;
}

void hri_copies_add(hr_thread *thread, uint32_t to, uint64_t from, uint32_t filled,
                    hr_access access) {
    hri_copies *copies = with_room(thread);
    copy made = {.access = access, .to = to, .group = copies->group};
    if (filled > 0)
        memcpy(made.value, hri_generic_space.read(thread, from, access),
               (size_t)hri_min(filled, access.bytes));
    copies->pending[copies->count++] = made;
}

void hri_copies_commit(hr_thread *thread) {
    hri_copies *copies = copies_of(thread);
    if (copies)
        copies->group++;
}

void hri_copies_await(hr_thread *thread, int64_t groups_left) {
    hri_copies *copies = copies_of(thread);
    if (!copies)
        return;
    const copy *each = copies->pending, *end = each + copies->count;
    for (; each < end && each->group < copies->group - groups_left; each++)
        memcpy(hri_shared_space.write(thread, each->to, each->access, each->value), each->value,
               each->access.bytes);
    copies->count = (size_t)(end - each);
    memmove(copies->pending, each, copies->count * sizeof *each);
}
