/* A block's sixteen barriers. A warp arrives when all its live lanes have, as on a GPU. */
#pragma once

#include "cpu/machine/state.h"

/* Lets the warp arrive, if it can. Gives whether it did. */
bool hri_barrier_arrive(hri_block *block, uint32_t warp);

/* Opens any barrier that waits only for threads that have exited since. */
void hri_barrier_after_exit(hri_block *block);

/* For a block in which no thread can go on. */
_Noreturn void hri_barrier_report_deadlock(hri_block *block);
