// Integer products modulo 2^32 on tensor cores, in one kernel: types A and B, stored as OUT.
//
// A block computes ROWS x 128 results, 32 terms at a time. It splits the terms into their 4
// unsigned bytes on their way to shared memory. Ten products of bytes reach the low 32 bits, and
// those of one weight share an accumulator. Each warp takes all the rows of 16 columns. Where there
// are too few blocks to fill the GPU, k is cut into slices, which combine.cu adds up.
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/store.cuh"

constexpr int limbs = 4, depth = HRI_FUSED_DEPTH, words = depth / 4;
constexpr int row_tiles = ROWS / 16, col_tiles = 2;

// `Edge` rows of a, or columns of b, by `depth` terms. Word j of a limb has that byte of the terms
// j, j + 8, j + 16 and j + 24: their order does not matter, as long as a and b agree.
template <int Type, int Edge> struct panel {
    static constexpr int held_words = (Edge * words + HRI_BLOCK - 1) / HRI_BLOCK;
    struct storage {
        uint32_t at[limbs][words][Edge + 8]; // the padding spreads a fragment over all the banks
    };

    const element<Type> *from;
    int64_t step, term_stride;
    int edge, word, edge_step, word_step, edges;
    uint32_t held[held_words][4];

    // Neighbouring threads read along whichever axis is closer in memory.
    __device__ panel(const element<Type> *corner, int64_t edge_stride, int64_t term_stride,
                     int64_t length)
        : term_stride(term_stride) {
        const bool along_terms = hri_abs(term_stride) <= hri_abs(edge_stride) || length == 1;
        edge = along_terms ? threadIdx.x / words : threadIdx.x % Edge;
        word = along_terms ? threadIdx.x % words : threadIdx.x / Edge;
        edge_step = along_terms ? HRI_BLOCK / words : 0;
        word_step = along_terms ? 0 : HRI_BLOCK / Edge;
        edges = has_work() ? (int)hri_min(length, Edge) : 0;
        from = corner + edge * edge_stride + word * term_stride;
        step = edge_step * edge_stride + word_step * term_stride;
    }

    static __device__ __forceinline__ bool has_work() {
        return Edge * words >= HRI_BLOCK || threadIdx.x < Edge * words;
    }

    // `Whole` promises that all the terms exist. What does not is read as zero.
    template <bool Whole> __device__ __forceinline__ void fetch(int terms) {
        const element<Type> *first = from;
#pragma unroll
        for (int i = 0; i < held_words; i++, first += step) {
            const element<Type> *at = first;
#pragma unroll
            for (int j = 0; j < 4; j++, at += words * term_stride) {
                const bool inside = edge + i * edge_step < edges &&
                                    (Whole || word + i * word_step + j * words < terms);
                held[i][j] = inside ? (uint32_t)value(*at) : 0;
            }
        }
        from += depth * term_stride;
    }

    __device__ __forceinline__ void share(storage &shared) const {
#pragma unroll
        for (int i = 0; i < held_words && has_work(); i++) {
            const uint32_t(&x)[4] = held[i];
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const uint32_t pick = half ? 0x7362 : 0x5140;
                const uint32_t low = __byte_perm(x[0], x[1], pick),
                               high = __byte_perm(x[2], x[3], pick);
                const int j = word + i * word_step, line = edge + i * edge_step;
                shared.at[2 * half][j][line] = __byte_perm(low, high, 0x5410);
                shared.at[2 * half + 1][j][line] = __byte_perm(low, high, 0x7632);
            }
        }
    }
};

using a_panel = panel<A, ROWS>;
using b_panel = panel<B, HRI_FUSED_COLS>;
using accumulators = uint32_t[row_tiles][col_tiles][limbs][4];

// Of each 16 x 8 tile, a lane has rows `group` and `group` + 8, and two adjacent columns.
struct place {
    int group, member, first_col;
};

HRI_INLINE void multiply(const a_panel::storage &a, const b_panel::storage &b, place lane,
                         accumulators &sums) {
    uint32_t right[col_tiles][limbs][2];
#pragma unroll
    for (int i = 0; i < col_tiles * limbs * 2; i++) {
        const int col = i / (2 * limbs), limb = i / 2 % limbs, part = i % 2;
        right[col][limb][part] =
            b.at[limb][lane.member + 4 * part][lane.first_col + 8 * col + lane.group];
    }
#pragma unroll
    for (int i = 0; i < limbs * row_tiles; i++) {
        const int limb = i / row_tiles, row = i % row_tiles;
        uint32_t left[4];
#pragma unroll
        for (int part = 0; part < 4; part++)
            left[part] =
                a.at[limb][lane.member + part / 2 * 4][16 * row + part % 2 * 8 + lane.group];
#pragma unroll
        for (int other = 0; limb + other < limbs; other++) {
#pragma unroll
            for (int col = 0; col < col_tiles; col++)
                multiply_bytes(sums[row][col][limb + other], left, right[col][other]);
        }
    }
}

HRI_INLINE void store_all(const hri_output &out, element<OUT> *to, int rows, int cols,
                          const accumulators &sums) {
#pragma unroll
    for (int i = 0; i < row_tiles * 2; i++, to += 8 * out.view.row_stride) {
#pragma unroll
        for (int j = 0; j < col_tiles * 2; j++) {
            uint32_t sum = 0;
#pragma unroll
            for (int limb = 0; limb < limbs; limb++)
                sum += sums[i / 2][j / 2][limb][i % 2 * 2 + j % 2] << 8 * limb;
            const int col = j / 2 * 8 + j % 2;
            if (8 * i < rows && col < cols)
                store_integer<OUT>(out, to + col * out.view.col_stride, (int32_t)sum);
        }
    }
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK, HRI_FUSED_RESIDENT(ROWS))
    run(const HRI_GRID_CONSTANT hri_dot_arguments p) {
    __shared__ a_panel::storage a_shared;
    __shared__ b_panel::storage b_shared;
    const hri_shape blocks = {p.shape.batch, hri_ceil_div(p.shape.rows, ROWS),
                              hri_ceil_div(p.shape.cols, HRI_FUSED_COLS)};
    const int64_t per_slice = blocks.batch * blocks.rows * blocks.cols,
                  slice = quotient(blockIdx.x, per_slice);
    const position block = position_of(blockIdx.x - slice * per_slice, blocks);
    const int64_t top = block.row * ROWS, left = block.col * HRI_FUSED_COLS;
    const int64_t length = hri_round_up(quotient(p.k + p.slices - 1, p.slices), depth),
                  begin = slice * length;
    a_panel a(address<A>(p.a, block.batch, top, begin), p.a.row_stride, p.a.col_stride,
              p.shape.rows - top);
    b_panel b(address<B>(p.b, block.batch, begin, left), p.b.col_stride, p.b.row_stride,
              p.shape.cols - left);
    const place lane = {(int)threadIdx.x % HRI_WARP / 4, (int)threadIdx.x % 4,
                        (int)threadIdx.x / HRI_WARP * 8 * col_tiles};

    // The next terms are on their way while these are multiplied.
    auto fetch = [&](int terms) {
        if (terms >= depth) {
            a.fetch<true>(terms);
            b.fetch<true>(terms);
        } else if (terms > 0) {
            a.fetch<false>(terms);
            b.fetch<false>(terms);
        }
    };
    accumulators sums = {};
    int remaining = (int)hri_min(length, p.k - begin);
    for (fetch(remaining); remaining > 0;) {
        a.share(a_shared);
        b.share(b_shared);
        __syncthreads();
        fetch(remaining -= depth);
        multiply(a_shared, b_shared, lane, sums);
        __syncthreads();
    }

    const int64_t row = top + lane.group, col = left + lane.first_col + 2 * lane.member;
    element<OUT> *to = address<OUT>(p.out.view, block.batch, row, col) + slice * p.slice_stride;
    if (!p.out.scales && !p.out.accumulates && top + ROWS <= p.shape.rows &&
        left + HRI_FUSED_COLS <= p.shape.cols)
        store_all({p.out.view}, to, ROWS, HRI_FUSED_COLS, sums); // compiled without any test
    else
        store_all(p.out, to, (int)hri_min(p.shape.rows - row, ROWS),
                  (int)hri_min(p.shape.cols - col, HRI_FUSED_COLS), sums);
}
