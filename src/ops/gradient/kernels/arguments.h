/* The parameter of this folder's kernels. */
#pragma once

#include "cuda/kernels/arguments.h"

typedef enum hri_image_layout { HRI_ANY_STRIDES, HRI_INTERLEAVED, HRI_PLANAR } hri_image_layout;

/* With aligned, interleaved or planar images, a thread takes this many adjacent pixels. */
#define HRI_GRADIENT_PIXELS 4

/* The frame is the border of each image, and these rows: the second of the whole batch, and the two
 * before its last. */
#define HRI_FRAME_EXTRA_ROWS 3

/* A thread keeps at most this many channels in registers. */
#define HRI_GRADIENT_CHANNELS 4

/* Going backward, a thread takes this many, of large, aligned and interleaved 16-bit images. */
#define HRI_ADJOINT_PIXELS 2

/* This many lanes of a warp then write; its two outer ones only help their neighbours. */
#define HRI_ADJOINT_LANES 30

typedef struct hri_gradient_arguments {
    hri_view images, out[3];
    int64_t channels, channel_stride;
    hri_shape shape;
    hri_shape strips;   /* one for each thread, or going backward for each warp */
    int32_t strip_rows; /* the rows that one thread walks down */
    int32_t reflect;
    int32_t frame;     /* the threads take single pixels, which a skewed launch could not make */
    hri_view d_images; /* these two are for the derivative */
    int64_t d_channel_stride;
} hri_gradient_arguments;
