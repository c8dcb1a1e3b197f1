/* The checks of each access to memory: its range, its alignment, and races with earlier ones. */
#pragma once

#include "cpu/machine/state.h"

/* Of an offset in shared memory, and of any other address. */
extern const hr_space hri_shared_space, hri_generic_space;
