/* Runs the threads of one block. */
#pragma once

#include "cpu/machine/state.h"

/* Starts a block, and makes it the last of the worker's resident ones. */
void hri_block_begin(hri_worker *worker, uint64_t number);

/* Gives whether it has ended. If not, its threads have waited long for another block. */
bool hri_block_run(hri_block *block);

/* Frees a list of blocks. */
void hri_blocks_free(hri_block *blocks);
