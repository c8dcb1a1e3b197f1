// How the kernels that turn elements of type SRC into digits cover an operand's lines.
//
// A block takes a tile of 32 rows by 128 columns. It reads along whichever axis is closer in memory
// and turns the tile in shared memory, where a gap after every 32 columns avoids bank conflicts.
// A warp then has 128 adjacent elements of one line.
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/arguments.h"

constexpr int per_lane = HRI_SPLIT_COLS / HRI_WARP;
template <class Word> using shared_tile = Word[HRI_SPLIT_ROWS][HRI_SPLIT_COLS + per_lane + 1];

template <class Word, class Convert>
HRI_INLINE void load_tile(const hri_lines &p, position corner, Word padding, Convert convert,
                          shared_tile<Word> &tile) {
    constexpr int per_thread = HRI_SPLIT_ROWS * HRI_SPLIT_COLS / HRI_BLOCK;
    const bool along_rows =
        hri_abs(p.src.col_stride) <= hri_abs(p.src.row_stride) || p.shape.rows == 1;
    const int row = along_rows ? threadIdx.x / HRI_SPLIT_COLS : threadIdx.x % HRI_SPLIT_ROWS;
    const int col = along_rows ? threadIdx.x % HRI_SPLIT_COLS : threadIdx.x / HRI_SPLIT_ROWS;
    const int row_step = along_rows ? HRI_BLOCK / HRI_SPLIT_COLS : 0;
    const int col_step = along_rows ? 0 : HRI_BLOCK / HRI_SPLIT_ROWS;
    const int rows = (int)hri_min(p.shape.rows - corner.row, HRI_SPLIT_ROWS);
    const int cols = (int)hri_min(p.shape.cols - corner.col, HRI_SPLIT_COLS);
    const element<SRC> *from =
        address<SRC>(p.src, corner.batch, corner.row + row, corner.col + col);
    const int64_t step = row_step * p.src.row_stride + col_step * p.src.col_stride;
    Word loaded[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; i++, from += step) {
        bool inside = row + i * row_step < rows && col + i * col_step < cols;
        loaded[i] = inside ? convert(*from) : padding;
    }
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        int at = col + i * col_step;
        tile[row + i * row_step][at + at / HRI_WARP] = loaded[i];
    }
}

// Calls use(line, col, words) with a lane's 4 adjacent elements, converted. Lines count through the
// padded batch. Whole warps call it, so `col` may lie past the padding.
template <class Word, class Convert, class Use>
HRI_INLINE void for_each_run(const hri_lines &p, Word padding, Convert convert, Use use) {
    __shared__ shared_tile<Word> tile;
    const hri_shape tiles = {p.shape.batch, hri_ceil_div(p.padded_rows, HRI_SPLIT_ROWS),
                             hri_ceil_div(p.padded_cols, HRI_SPLIT_COLS)};
    const int col = threadIdx.x % HRI_WARP * per_lane;
    for (int64_t index = blockIdx.x; index < tiles.batch * tiles.rows * tiles.cols;
         index += gridDim.x) {
        position corner = position_of(index, tiles);
        corner.row *= HRI_SPLIT_ROWS;
        corner.col *= HRI_SPLIT_COLS;
        load_tile(p, corner, padding, convert, tile);
        __syncthreads();
        for (int row = threadIdx.x / HRI_WARP;
             row < HRI_SPLIT_ROWS && corner.row + row < p.padded_rows;
             row += HRI_BLOCK / HRI_WARP) {
            Word words[per_lane];
#pragma unroll
            for (int i = 0; i < per_lane; i++)
                words[i] = tile[row][col + i + col / HRI_WARP];
            use(corner.batch * p.padded_rows + corner.row + row, corner.col + col, words);
        }
        __syncthreads();
    }
}
