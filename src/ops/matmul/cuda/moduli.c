#include "ops/matmul/cuda/moduli.h"

#define TOLERANCE 0x1p-24
/* Sums that stay under the first cannot overflow in any order. Where terms are over the second,
 * what underflow would cost float32 arithmetic is far under the tolerance. */
#define LARGEST_SUM 0x1p127
#define LEAST_MEAN_TERM 0x1p-100

static double reach(int count) {
    static const int moduli[HRI_MOST_MODULI] = HRI_MODULI;
    double product = HRI_RESIDUE_REACH;
    for (int i = 0; i < count; i++)
        product *= moduli[i];
    return product;
}

int hri_moduli_for_sums(double largest) {
    for (int count = 1; count <= HRI_MOST_MODULI; count++)
        if (largest <= reach(count))
            return count;
    return 0;
}

/* No sum is greater than the product of the two lines' lengths. */
int hri_moduli_bits(int moduli) {
    return (int)hri_min(ilogb(reach(moduli)) / 2, HRI_MOST_RESIDUE_BITS);
}

/* Rounding moves an element by at most top / 2^(bits + 1), and so a sum by that times the other
 * line's magnitudes. Against this stands the sum of the terms' magnitudes. At least `shared` terms
 * have no zero factor, and their mean is no less than their geometric mean. That is the product of
 * the two lines' own, unless the other line's zeros hide a line's greatest elements: then each
 * hidden one takes at most its `depth` away from the sum of the logarithms. */
int hri_moduli_for_floats(const double a[HRI_SURVEY_FIELDS], const double b[HRI_SURVEY_FIELDS],
                          int64_t terms) {
    double shared = (double)terms - a[HRI_SURVEY_ZEROS] - b[HRI_SURVEY_ZEROS];
    bool in_range = a[HRI_SURVEY_LENGTH] * b[HRI_SURVEY_LENGTH] < LARGEST_SUM &&
                    a[HRI_SURVEY_SMALLNESS] * b[HRI_SURVEY_SMALLNESS] < 1 / LEAST_MEAN_TERM;
    if (!in_range || shared < 1)
        return 0;
    double hidden = a[HRI_SURVEY_DEPTH] * (a[HRI_SURVEY_NORMALS] / shared - 1) +
                    b[HRI_SURVEY_DEPTH] * (b[HRI_SURVEY_NORMALS] / shared - 1);
    double least_sum = shared * exp2(-hidden);
    for (int count = HRI_USUAL_MODULI; count <= HRI_MOST_MODULI; count++) {
        double a_move = ldexp(a[HRI_SURVEY_COARSENESS], -hri_moduli_bits(count) - 1),
               b_move = ldexp(b[HRI_SURVEY_COARSENESS], -hri_moduli_bits(count) - 1);
        double error = a_move * b[HRI_SURVEY_BULK] + b_move * a[HRI_SURVEY_BULK] +
                       a_move * b_move * (double)terms;
        if (error <= TOLERANCE * least_sum)
            return count;
    }
    return 0;
}
