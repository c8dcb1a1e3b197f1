/* Picks the kernel for a gradient's layout, and queues it. */
#pragma once

#include "cuda/driver.h"
#include "ops/gradient/gradient.h"

/* Every operand is on the queue's GPU. */
hr_status hri_gradient_launch(hri_queue queue, const hri_gradient *g);
