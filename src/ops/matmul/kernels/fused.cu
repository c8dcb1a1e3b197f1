// Integer products modulo 2^32 on tensor cores, in one kernel: types A and B, stored as OUT.
// A_RUNS and B_RUNS are each an hri_runs.
//
// A block computes ROWS x 64 results, 32 terms at a time. It splits the terms into their 4
// unsigned bytes on their way to shared memory. Ten products of bytes reach the low 32 bits, and
// those of one weight share an accumulator. Each warp takes all the rows of 16 columns. Where there
// are too few blocks to fill the GPU, k is cut into slices, which combine.cu adds up.
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/store.cuh"

constexpr int limbs = 4, depth = HRI_FUSED_DEPTH, row_tiles = ROWS / 16;

// What one lane gives to the tensor cores: a byte of 8 terms, from each of two adjacent lines.
// A line is a row of a or a column of b.
using cell = pack<uint32_t, 4>;

// `Edge` lines by `depth` terms. Thread 4p + m makes the cells of lines 2p and 2p + 1, with the
// terms from 4m and from 4m + 16.
template <int Type, int Edge, int Runs, bool IsLeft> struct panel {
    using storage = cell[limbs][2 * Edge];

    const element<Type> *from[2];
    int64_t term_stride;
    uint32_t held[2][2][4]; // [line][half][term]

    // Lines that do not exist repeat the last ones. Their results are not stored.
    __device__ panel(const element<Type> *corner, int64_t line_stride, int64_t stride,
                     int64_t lines)
        : term_stride(Runs == HRI_RUNS_OF_TERMS ? 1 : stride) {
        const int last = (int)hri_min(lines, Edge) - 1;
#pragma unroll
        for (int i = 0; i < 2; i++)
            from[i] = corner +
                      min(min((int)threadIdx.x / 4, last / 2) * 2 + i, last) * line_stride +
                      first_term() * term_stride;
    }

    static __device__ __forceinline__ int first_term() {
        return threadIdx.x % 4 * 4;
    }

    static __device__ __forceinline__ bool has_work() {
        return 2 * Edge == HRI_FUSED_THREADS || threadIdx.x < 2 * Edge;
    }

    // `Whole` promises that all the terms exist. What does not is read as zero.
    template <bool Whole> __device__ __forceinline__ void fetch(int terms) {
        if (!has_work())
            return;
        constexpr int run_terms = Whole && Runs == HRI_RUNS_OF_TERMS ? 4 : 1,
                      run_lines = Whole && Runs == HRI_RUNS_OF_LINES ? 2 : 1;
        using run = pack<element<Type>, run_terms * run_lines>;
#pragma unroll
        for (int i = 0; i < 8; i += run_terms) {
            const int term = i / 4 * 16 + i % 4;
#pragma unroll
            for (int line = 0; line < 2; line += run_lines) {
                run loaded = {};
                if (Whole || first_term() + term < terms)
                    loaded = *(const run *)(from[line] + term * term_stride);
#pragma unroll
                for (int j = 0; j < run_terms * run_lines; j++)
                    held[line + j / run_terms][i / 4][i % 4 + j % run_terms] =
                        (uint32_t)value(loaded.at[j]);
            }
        }
        from[0] += depth * term_stride;
        from[1] += depth * term_stride;
    }

    __device__ __forceinline__ void share(storage &shared) const {
        cell cells[limbs];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const int line = i % 2, half = i / 2 % 2, limb = i / 4 * 2;
            const uint32_t(&x)[4] = held[line][half];
            const uint32_t pick = limb ? 0x7362 : 0x5140;
            const uint32_t low = __byte_perm(x[0], x[1], pick),
                           high = __byte_perm(x[2], x[3], pick);
            const int word = IsLeft ? 2 * half + line : 2 * line + half; // as the instruction wants
            cells[limb].at[word] = __byte_perm(low, high, 0x5410);
            cells[limb + 1].at[word] = __byte_perm(low, high, 0x7632);
        }
#pragma unroll
        for (int limb = 0; limb < limbs && has_work(); limb++)
            shared[limb][threadIdx.x] = cells[limb];
    }
};

using a_panel = panel<A, ROWS, A_RUNS, true>;
using b_panel = panel<B, HRI_FUSED_COLS, B_RUNS, false>;
// Of each 16 rows, lane 4g + m has rows 2g and 2g + 1, and its warp's 4 columns from 4m.
// The even columns are one tile to the tensor cores, and the odd ones another.
using accumulators = uint32_t[row_tiles][2][limbs][4];

HRI_INLINE void multiply(const a_panel::storage &a, const b_panel::storage &b, accumulators &sums) {
    cell right[limbs];
#pragma unroll
    for (int limb = 0; limb < limbs; limb++)
        right[limb] = b[limb][threadIdx.x];
#pragma unroll
    for (int i = 0; i < limbs * row_tiles; i++) {
        const int limb = i / row_tiles, row = i % row_tiles;
        const cell left = a[limb][HRI_WARP * row + threadIdx.x % HRI_WARP];
#pragma unroll
        for (int other = 0; limb + other < limbs; other++) {
#pragma unroll
            for (int odd = 0; odd < 2; odd++)
                multiply_bytes(sums[row][odd][limb + other], left.at,
                               {right[other].at[2 * odd], right[other].at[2 * odd + 1]});
        }
    }
}

// `Plain` promises that all the results exist, are not scaled, and lie in aligned runs.
template <bool Plain>
HRI_INLINE void store_all(const hri_output &out, element<OUT> *corner, int rows, int cols,
                          const accumulators &sums) {
#pragma unroll
    for (int i = 0; i < row_tiles * 2; i++) {
        const int row = i / 2 * 16 + i % 2;
        element<OUT> *to = corner + row * out.view.row_stride;
        pack<element<OUT>, 4> run;
#pragma unroll
        for (int col = 0; col < 4; col++) {
            uint32_t sum = 0;
#pragma unroll
            for (int limb = 0; limb < limbs; limb++)
                sum += sums[i / 2][col % 2][limb][i % 2 * 2 + col / 2] << 8 * limb;
            if (Plain)
                store_integer<OUT>({}, &run.at[col], (int32_t)sum);
            else if (row < rows && col < cols)
                store_integer<OUT>(out, to + col * out.view.col_stride, (int32_t)sum);
        }
        if (Plain)
            *(decltype(run) *)to = run;
    }
}

extern "C" __global__ void __launch_bounds__(HRI_FUSED_THREADS, HRI_FUSED_RESIDENT(ROWS))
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
        multiply(a_shared, b_shared, sums);
        __syncthreads();
    }

    const int64_t row = top + threadIdx.x % HRI_WARP / 4 * 2,
                  col = left + threadIdx.x / HRI_WARP * 16 + threadIdx.x % 4 * 4;
    const hri_view &view = p.out.view;
    element<OUT> *to = address<OUT>(view, block.batch, row, col) + slice * p.slice_stride;
    const bool in_runs = view.col_stride == 1 && view.row_stride % 4 == 0 &&
                         (uint64_t)to % alignof(pack<element<OUT>, 4>) == 0;
    if (in_runs && !p.out.scales && !p.out.accumulates && top + ROWS <= p.shape.rows &&
        col + 4 <= p.shape.cols)
        store_all<true>(p.out, to, ROWS, 4, sums);
    else
        store_all<false>(p.out, to, (int)hri_min(p.shape.rows - row, ROWS),
                         (int)hri_min(p.shape.cols - col, 4), sums);
}
