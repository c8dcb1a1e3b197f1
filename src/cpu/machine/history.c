#include "cpu/machine/history.h"

#include <stdlib.h>

#include "cpu/machine/stop.h"

typedef struct page {
    uint64_t key; /* its number plus 1, so that 0 is a free slot */
    hri_history history;
} page;

/* A hash table, at most half full. */
typedef struct hri_pages {
    size_t count, room;
    page slots[];
} hri_pages;

void hri_history_refine(hri_worker *worker, hri_history *history, size_t bytes,
                        uint32_t access_bytes) {
    const uint32_t shift = (uint32_t)hri_min(hri_first_of(access_bytes), HRI_WIDEST_CELL_SHIFT);
    const size_t count = (bytes + (1u << HRI_WIDEST_CELL_SHIFT)) >> shift;
    hri_cell *cells = hri_worker_need(worker, calloc(count, sizeof *cells), count * sizeof *cells);
    for (size_t i = 0; history->cells && i << shift < bytes; i++)
        cells[i] = history->cells[i << shift >> history->shift];
    free(history->cells);
    *history = (hri_history){cells, shift};
}

static page *slot_for(hri_pages *pages, uint64_t key) {
    for (size_t at = (key * 0x9e3779b97f4a7c15u) >> 32;; at++) {
        page *slot = &pages->slots[at & (pages->room - 1)];
        if (slot->key == key || slot->key == 0)
            return slot;
    }
}

static void grow(hri_worker *worker) {
    hri_pages *old = worker->pages;
    const size_t room = old ? 4 * old->room : 64, bytes = sizeof *old + room * sizeof(page);
    hri_pages *pages = hri_worker_need(worker, calloc(1, bytes), bytes);
    pages->room = room;
    pages->count = old ? old->count : 0;
    for (size_t i = 0; old && i < old->room; i++)
        if (old->slots[i].key)
            *slot_for(pages, old->slots[i].key) = old->slots[i];
    free(old);
    worker->pages = pages;
}

hri_history *hri_history_of_page(hri_worker *worker, uint64_t address) {
    if (!worker->pages || 2 * worker->pages->count >= worker->pages->room)
        grow(worker);
    const uint64_t key = address / HRI_PAGE_BYTES + 1;
    page *slot = slot_for(worker->pages, key);
    worker->pages->count += slot->key == 0;
    slot->key = key;
    return &slot->history;
}

void hri_history_free_pages(hri_worker *worker) {
    for (size_t i = 0; worker->pages && i < worker->pages->room; i++)
        free(worker->pages->slots[i].history.cells);
    free(worker->pages);
}
