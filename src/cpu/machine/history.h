/* Where the past accesses to memory are kept. */
#pragma once

#include "cpu/machine/state.h"

enum { HRI_PAGE_BYTES = 4096, HRI_WIDEST_CELL_SHIFT = 4 };

/* The last plain or volatile write, and since then two of the other accesses. */
typedef struct hri_cell {
    hri_stamp write, latest, other;
} hri_cell;

/* Makes the cells no wider than `access_bytes`. `bytes` is the length of the whole stretch. */
void hri_history_refine(hri_worker *worker, hri_history *history, size_t bytes,
                        uint32_t access_bytes);

/* The history of the page of global memory that holds `address`. */
hri_history *hri_history_of_page(hri_worker *worker, uint64_t address);

void hri_history_free_pages(hri_worker *worker);
