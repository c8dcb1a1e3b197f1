/* Tells which handles of an abandoned call are held by static variables, and which by its stack.
 *
 * Like a conservative collector, it takes any word for a pointer. It starts from the extensions'
 * static and thread-local storage, and goes on through the heap, for containers. */
#include "ext/extension/extension.h"

#include <link.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1 << 15, SLOTS = 2 * MOST_BLOCKS, MOST_BYTES = 1 << 20, ALIGNMENT = 16 };

typedef struct search {
    const hrpy_running *running;
    uintptr_t lowest, highest;      /* of the call's handles */
    const struct link_map *library; /* the one to start from */
    size_t count, budget;           /* of `blocks`, and of bytes left to read from them */
    uintptr_t blocks[MOST_BLOCKS];  /* the nearest first */
    uintptr_t seen[SLOTS];          /* the same, as a hash set */
    uintptr_t content[MOST_BYTES / sizeof(uintptr_t)];
} search;

static bool mark(const hri_call_array *array, uintptr_t word) {
    for (; array; array = array->next) {
        hrpy_counted *each = hrpy_counted_at(array);
        if ((uintptr_t)each == word) {
            /* An iterator is a guard's mode, which must end whatever points to it. */
            each->is_static = each->object && !PyIter_Check(each->object);
            return true;
        }
    }
    return false;
}

static void enqueue(search *self, uintptr_t block) {
    size_t slot = (block * UINT64_C(0x9e3779b97f4a7c15) >> 32) % SLOTS;
    while (self->seen[slot] && self->seen[slot] != block)
        slot = (slot + 1) % SLOTS;
    if (!self->seen[slot] && self->count < MOST_BLOCKS)
        self->seen[slot] = self->blocks[self->count++] = block;
}

__attribute__((no_sanitize("address"))) static void scan(search *self, uintptr_t begin,
                                                         size_t bytes) {
    const size_t step = sizeof(uintptr_t);
    for (uintptr_t at = begin + -begin % step; at + step <= begin + bytes; at += step) {
        const uintptr_t word = *(const uintptr_t *)at;
        if (word >= self->lowest && word <= self->highest &&
            (mark(self->running->call.arrays, word) || mark(self->running->objects, word)))
            continue;
        if (word % ALIGNMENT == 0 && word >> 16 && !(word >> 48))
            enqueue(self, word);
    }
}

static int scan_library(struct dl_phdr_info *library, size_t size, void *data) {
    search *self = data;
    (void)size;
    if (library->dlpi_addr != self->library->l_addr)
        return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            scan(self, library->dlpi_addr + segment->p_vaddr, segment->p_memsz);
        else if (segment->p_type == PT_TLS && library->dlpi_tls_data)
            scan(self, (uintptr_t)library->dlpi_tls_data, segment->p_memsz);
    }
    return 1;
}

/* The kernel does the copy, so a bad address gives no signal. */
static bool copy(void *to, uintptr_t from, size_t bytes) {
    const struct iovec local = {to, bytes}, remote = {(void *)from, bytes};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)bytes;
}

/* glibc puts a block's size before it, and sets the lowest bit of the next one's while it is in
 * use. Nothing follows a block that has a mapping of its own. */
static void scan_block(search *self, uintptr_t block) {
    size_t header;
    if (!copy(&header, block - sizeof header, sizeof header))
        return;
    const bool is_mapped = header & 2;
    const size_t bytes = (header & ~(size_t)7) - (is_mapped ? ALIGNMENT : 0);
    if (!bytes || bytes % ALIGNMENT || bytes > MOST_BYTES || bytes > self->budget)
        return;
    self->budget -= bytes;
    if (copy(self->content, block, bytes) &&
        (is_mapped || self->content[bytes / sizeof header - 1] & 1))
        scan(self, (uintptr_t)self->content, bytes);
}

static void widen(search *self, const hri_call_array *array) {
    for (; array; array = array->next) {
        const uintptr_t handle = (uintptr_t)hrpy_counted_at(array);
        self->lowest = self->lowest && self->lowest < handle ? self->lowest : handle;
        self->highest = self->highest > handle ? self->highest : handle;
    }
}

void hrpy_find_statics(const hrpy_running *running) {
    search *self = running->call.arrays || running->objects ? calloc(1, sizeof *self) : NULL;
    if (!self)
        return;
    self->running = running;
    self->budget = (size_t)64 * MOST_BYTES;
    widen(self, running->call.arrays);
    widen(self, running->objects);
    for (Py_ssize_t i = 0; i < PyList_Size(hrpy_pytorch.libraries); i++) {
        self->library = PyLong_AsVoidPtr(PyList_GetItem(hrpy_pytorch.libraries, i));
        dl_iterate_phdr(scan_library, self);
    }
    for (size_t i = 0; i < self->count; i++)
        scan_block(self, self->blocks[i]);
    free(self);
}
