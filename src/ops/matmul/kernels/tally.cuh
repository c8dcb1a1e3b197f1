// What tally.cu and survey.cu share.
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/residues.h"

HRI_INLINE void merge(hri_tally &into, const hri_tally &other) {
    into = {into.sum + other.sum, into.squares + other.squares, max(into.peak, other.peak),
            into.normals + other.normals, into.bits + other.bits};
}
