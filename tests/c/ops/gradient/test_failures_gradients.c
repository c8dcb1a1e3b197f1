/* Failure sweeps of the gradient and its derivative, on each route. */
#include "c/check.h"
#include "c/failures/sweep.h"

static hr_status forward(const hr_array *x, const hr_options *options) {
    return hr_rgb_gradient(&x[0], &x[1], &x[2], &x[3], NULL, options);
}

static hr_status backward(const hr_array *x, const hr_options *options) {
    return hr_rgb_gradient_backward(&x[0], &x[1], &x[2], &x[3], &x[4], NULL, options);
}

#define IMAGES(place, height, width) \
    {                                \
        place, {                     \
            2, height, width, 3      \
        }                            \
    }
#define PLANE(place, height, width) \
    {                               \
        place, {                    \
            2, height, width        \
        }                           \
    }
#define FORWARD(...) IMAGES(__VA_ARGS__), PLANE(__VA_ARGS__), PLANE(__VA_ARGS__), PLANE(__VA_ARGS__)
#define BACKWARD(...) FORWARD(__VA_ARGS__), IMAGES(__VA_ARGS__)

static const operation operations[] = {
    {"forward on the CPU", forward, HOST_MEMORY | THREADS,
     .operands = {FORWARD(PAGEABLE, 128, 256)}},
    {"backward on the CPU", backward, HOST_MEMORY | THREADS,
     .operands = {BACKWARD(PAGEABLE, 128, 256)}},
    {"forward on the device", forward, HOST_MEMORY | LIBRARIES | CUDA,
     .operands = {FORWARD(GPU_0, 5, 8)}},
    {"backward on the device", backward, HOST_MEMORY | CUDA, .operands = {BACKWARD(GPU_1, 5, 8)}},
    {"forward an image at a time", forward, HOST_MEMORY | CUDA_MEMORY,
     .operands = {FORWARD(PAGEABLE, 5, 8)},
     .options = {.placement = HR_PLACE_GPU, .memory_limit = 1500}},
    {"forward in overlapping batches", forward, THREADS | CUDA_MEMORY,
     .operands =
         {{PINNED, {3, 5, 8, 3}}, {PAGEABLE, {3, 5, 8}}, {PINNED, {3, 5, 8}}, {GPU_0, {3, 5, 8}}},
     .options = {.memory_limit = 2500}},
    {"backward from pinned memory", backward, HOST_MEMORY | CUDA_MEMORY,
     .operands = {BACKWARD(PINNED, 5, 8)}, .options = {.placement = HR_PLACE_GPU}},
    {"device images on the CPU", forward, HOST_MEMORY | CUDA_MEMORY,
     .operands = {FORWARD(GPU_0, 5, 8)}, .options = {.placement = HR_PLACE_CPU}},
};

int main(int argc, char **argv) {
    return sweep_all(operations, COUNT_OF(operations), argc, argv);
}
