// Integer products modulo 2^32 on tensor cores, in one kernel: types A and B, stored as OUT.
// A_RUNS and B_RUNS are each an hri_runs.
//
// A block takes parts of ROWS x 64 results in turn, 32 terms at a time, and splits the terms into
// their 4 unsigned bytes. Ten products of bytes reach the low 32 bits, and those of one weight
// share an accumulator. Each warp takes all the rows of 16 columns, so only a's bytes go through
// shared memory. Where there are too few parts to fill the GPU, k is cut into slices, which
// combine.cu adds up.
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/store.cuh"

constexpr int limbs = 4, depth = HRI_FUSED_DEPTH, row_tiles = ROWS / 16;

// What one lane gives to the tensor cores: a byte of 8 terms, from each of two adjacent lines.
// A line is a row of a or a column of b.
using cell = pack<uint32_t, 4>;

// `Edge` lines by `depth` terms. Thread 4p + m makes the cells of lines 2p and 2p + 1, with the
// terms from 4m and from 4m + 16.
template <int Type, int Edge, int Runs, bool IsLeft> struct panel {
    const element<Type> *from[2];
    int64_t term_stride;
    uint32_t held[2][2][4]; // [line][half][term]

    // Lines that do not exist repeat the last ones. Their results are not stored.
    __device__ __forceinline__ void aim(const element<Type> *corner, int64_t line_stride,
                                        int64_t stride, int64_t lines) {
        term_stride = Runs == HRI_RUNS_OF_TERMS ? 1 : stride;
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

    __device__ __forceinline__ void split(cell (&cells)[limbs]) const {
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
    }
};

using a_panel = panel<A, ROWS, A_RUNS, true>;
using b_panel = panel<B, HRI_FUSED_COLS, B_RUNS, false>;
// Of each 16 rows, lane 4g + m has rows 2g and 2g + 1, and its warp's 4 columns from 4m.
// The even columns are one tile to the tensor cores, and the odd ones another.
using accumulators = uint32_t[row_tiles][2][limbs][4];

using shared_cells = cell[limbs][2 * ROWS];

HRI_INLINE void share(const a_panel &a, shared_cells &shared) {
    if (!a.has_work())
        return;
    cell cells[limbs];
    a.split(cells);
#pragma unroll
    for (int limb = 0; limb < limbs; limb++)
        shared[limb][threadIdx.x] = cells[limb];
}

HRI_INLINE void multiply(const shared_cells &a, const cell (&right)[limbs], accumulators &sums) {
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

// A thread's first result, and how many of the rows and columns from there exist.
struct target {
    int64_t offset; // A pointer that passes round the loop would be taken for a generic one.
    int rows, cols;
};

// `Plain` promises that all the results exist, are not scaled, and lie in aligned runs.
template <bool Plain>
HRI_INLINE void store_all(const hri_output &out, const target &t, const accumulators &sums) {
#pragma unroll
    for (int i = 0; i < row_tiles * 2; i++) {
        const int row = i / 2 * 16 + i % 2;
        element<OUT> *to = (element<OUT> *)out.view.data + t.offset + row * out.view.row_stride;
        pack<element<OUT>, 4> run;
#pragma unroll
        for (int col = 0; col < 4; col++) {
            uint32_t sum = 0;
#pragma unroll
            for (int limb = 0; limb < limbs; limb++)
                sum += sums[i / 2][col % 2][limb][i % 2 * 2 + col / 2] << 8 * limb;
            if (Plain)
                store_integer<OUT>({}, &run.at[col], (int32_t)sum);
            else if (row < t.rows && col < t.cols)
                store_integer<OUT>(out, to + col * out.view.col_stride, (int32_t)sum);
        }
        if (Plain)
            *(decltype(run) *)to = run;
    }
}

HRI_INLINE void store(const hri_output &out, const target &t, const accumulators &sums) {
    constexpr int last_row = ROWS - 16 + 1;
    const bool in_runs =
        out.view.col_stride == 1 && out.view.row_stride % 4 == 0 &&
        (uint64_t)((element<OUT> *)out.view.data + t.offset) % alignof(pack<element<OUT>, 4>) == 0;
    if (in_runs && !out.scales && !out.accumulates && last_row < t.rows && t.cols == 4)
        store_all<true>(out, t, sums);
    else
        store_all<false>(out, t, sums);
}

extern "C" __global__ void __launch_bounds__(HRI_FUSED_THREADS, HRI_FUSED_RESIDENT(ROWS))
    run(const HRI_GRID_CONSTANT hri_dot_arguments p) {
    __shared__ shared_cells shared[2];
    const uint32_t batch = (uint32_t)p.shape.batch, slices = (uint32_t)p.slices,
                   down = (uint32_t)hri_ceil_div(p.shape.rows, ROWS),
                   across = (uint32_t)hri_ceil_div(p.shape.cols, HRI_FUSED_COLS),
                   parts = slices * batch * down * across;
    const int length = (int)hri_round_up(((uint32_t)p.k + slices - 1) / slices, depth);
    a_panel a;
    b_panel b;
    int remaining;
    auto aim = [&](uint32_t part) {
        const uint32_t line = part / across, matrix = line / down, slice = matrix / batch,
                       index = matrix - slice * batch;
        const int64_t top = (int64_t)(line - matrix * down) * ROWS,
                      left = (int64_t)(part - line * across) * HRI_FUSED_COLS,
                      begin = (int64_t)slice * length;
        a.aim(address<A>(p.a, index, top, begin), p.a.row_stride, p.a.col_stride,
              p.shape.rows - top);
        b.aim(address<B>(p.b, index, begin, left), p.b.col_stride, p.b.row_stride,
              p.shape.cols - left);
        remaining = (int)hri_min(length, p.k - begin);
        const int64_t row = top + threadIdx.x % HRI_WARP / 4 * 2,
                      col = left + threadIdx.x / HRI_WARP * 16 + threadIdx.x % 4 * 4;
        const hri_view &out = p.out.view;
        return target{slice * p.slice_stride + index * out.batch_stride + row * out.row_stride +
                          col * out.col_stride,
                      (int)hri_min(p.shape.rows - row, ROWS), (int)hri_min(p.shape.cols - col, 4)};
    };
    auto fetch = [&] {
        if (remaining >= depth) {
            a.fetch<true>(remaining);
            b.fetch<true>(remaining);
        } else {
            a.fetch<false>(remaining);
            b.fetch<false>(remaining);
        }
    };

    // The next terms are on their way while these are multiplied, even if they are another part's.
    target next = aim(blockIdx.x);
    fetch();
    int turn = 0;
    for (uint32_t part = blockIdx.x; part < parts; part += gridDim.x) {
        const target current = next;
        accumulators sums = {};
        for (bool is_last = false; !is_last; turn ^= 1) {
            cell right[limbs];
            share(a, shared[turn]);
            b.split(right);
            is_last = (remaining -= depth) <= 0;
            if (is_last && part + gridDim.x < parts)
                next = aim(part + gridDim.x);
            fetch();
            __syncthreads();
            multiply(shared[turn], right, sums);
        }
        store(p.out, current, sums);
    }
}
