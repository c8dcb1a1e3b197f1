/* The moduli of products by residues, and the parameters of their kernels. */
#pragma once

#include "ops/matmul/kernels/arguments.h"

/* The largest numbers with no common factor whose residues fit a signed byte. A product takes the
 * first few. */
#define HRI_MODULI \
    { 256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211 }
#define HRI_MOST_MODULI 13
/* join.cu can tell a sum from its residues if it is less than this part of the moduli's product. */
#define HRI_RESIDUE_REACH 0.495
/* reduce.cu takes integers of at most 2 to this power. */
#define HRI_MOST_RESIDUE_BITS 49
/* For complex numbers, each modulus has three products: of the real parts, of the imaginary parts,
 * and of their sums. */
#define HRI_COMPLEX_PRODUCTS 3

/* The magnitudes in a part of one line. A complex number counts as two real ones. */
typedef struct hri_tally {
    double sum, squares;
    uint32_t peak;    /* the float32 bits of the greatest */
    uint32_t normals; /* those that are neither zero nor denormal */
    uint64_t bits;    /* the sum of their float32 bits, which grow as their logarithms do */
} hri_tally;

/* tally.cu takes this many terms of a line at a time. */
#define HRI_TALLY_TERMS 1024

/* The greatest of each of these over an operand's lines, leaving out those of zeros alone. `mean`
 * is a lower bound on the geometric mean of a line's normal numbers, and `top` is the least power
 * of two above its length as a vector. */
enum {
    HRI_SURVEY_LENGTH,     /* not finite if an element is not */
    HRI_SURVEY_SMALLNESS,  /* 1 / mean */
    HRI_SURVEY_COARSENESS, /* top / mean */
    HRI_SURVEY_BULK,       /* the sum of the magnitudes / mean */
    HRI_SURVEY_DEPTH,      /* log2(the greatest magnitude / mean) */
    HRI_SURVEY_NORMALS,
    HRI_SURVEY_ZEROS, /* with denormals */
    HRI_SURVEY_FIELDS
};

typedef struct hri_survey_arguments {
    hri_lines lines;
    int32_t along_rows; /* neighbours in memory are in one line */
    int64_t slices;
    hri_tally *tallies; /* [slice][batch][row] */
    int32_t *tops;      /* [batch][padded_rows]: the exponent of each line's `top` */
    double *survey;     /* zeroed */
} hri_survey_arguments;

typedef struct hri_reduce_arguments {
    hri_lines lines;
    const int32_t *tops; /* for floats */
    int32_t conjugates;
} hri_reduce_arguments;

typedef struct hri_join_arguments {
    hri_view planes; /* the first of them */
    int64_t plane_stride;
    const int32_t *row_tops, *col_tops; /* for floats */
    int64_t row_tops_stride, col_tops_stride;
    hri_output out;
    hri_shape shape;
} hri_join_arguments;
