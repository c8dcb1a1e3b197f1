/* How many moduli a product by residues needs. */
#pragma once

#include "ops/matmul/cuda/lines.h"
#include "ops/matmul/kernels/residues.h"

/* What floats of normal or uniform distribution need. No product of floats takes fewer. */
#define HRI_USUAL_MODULI 9

/* The fewest moduli that tell apart sums up to this size, or 0 if all of them do not. */
int hri_moduli_for_sums(double largest);

/* With this many moduli, lines of floats are scaled to a length under 2 to the power returned. */
int hri_moduli_bits(int moduli);

/* The fewest moduli that keep the error of every sum within 2^-24 of the sum of its terms'
 * magnitudes, given each operand's survey and the real numbers in a line. It is 0 if none do, or if
 * float32 arithmetic might overflow or underflow. */
int hri_moduli_for_floats(const double a[HRI_SURVEY_FIELDS], const double b[HRI_SURVEY_FIELDS],
                          int64_t terms);

/* Reads both operands, and waits. It fills `tops`, which reduce.cu and join.cu read, and gives the
 * result of hri_moduli_for_floats. With an arena that has no base, it only measures. */
hr_status hri_survey(hri_queue queue, const hri_split_operand operands[2], int32_t *const tops[2],
                     hri_arena *arena, int *moduli);
