// What reduce.cu and join.cu share: the first MODULI moduli, as constants.
#pragma once

#include "ops/matmul/kernels/residues.h"

constexpr int modulus_at(int index) {
    constexpr int moduli[] = HRI_MODULI;
    return moduli[index];
}

template <int Index> struct modulus {
    static constexpr int index = Index, value = modulus_at(Index);
};

template <int Index = 0, class Use> HRI_INLINE void for_each_modulus(Use use) {
    use(modulus<Index>{});
    if constexpr (Index + 1 < MODULI)
        for_each_modulus<Index + 1>(use);
}

HRI_INLINE double power_of_two(int exponent) {
    return __hiloint2double((1023 + exponent) << 20, 0);
}
