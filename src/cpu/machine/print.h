/* printf, for kernels. The text is held back, as on a GPU, and comes in the order of the blocks. */
#pragma once

#include "cpu/machine/state.h"

/* Gives the number of arguments that it used, as CUDA's does. */
int hri_print(hr_thread *thread, const char *format, const char *arguments);

/* Writes and frees what is held. Others must not be printing. */
void hri_print_flush(hri_run *run);
