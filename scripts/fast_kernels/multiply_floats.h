// The matrix product in 32-bit floats.
#pragma once
#include <cstring>

#include "vectors.h"
#include "weights.h"

namespace {

constexpr int DEPTH = 64;  // terms of a sum that stay in the first-level cache together

struct Blocks {
    ggml_fp16_t scales[WIDTH];
    int8_t weights[BLOCK][WIDTH];
    void set(int row, int i, int8_t weight) { weights[i][row] = weight; }
};

bool fits(int64_t rows, int64_t length) { return rows % WIDTH == 0 && length % DEPTH == 0; }

// While replies are written there is one token a slot, too few to repay storing widened weights.
template <int T>
void multiply_few(const Blocks *weights, int64_t rows, int64_t length, const float *packed, float *out) {
    constexpr int HALF = VECTORS / 2;
    const int64_t blocks = length / BLOCK;
    for (int64_t row = 0; row < rows; row += WIDTH / 2) {
        const int lane = row % WIDTH;
        const Blocks *own = weights + row / WIDTH * blocks;
        const char *next = (const char *)(own + blocks) + lane * blocks * sizeof(Block);
        Vector sums[T][HALF], scales[HALF], widened[HALF];
#define HALVES _Pragma("GCC unroll 2") for (int v = 0; v < HALF; v++)
#define TOKENS _Pragma("GCC unroll 12") for (int t = 0; t < T; t++)
        TOKENS HALVES sums[t][v] = Vector{};
        const float *left = packed;
        for (int64_t b = 0; b < blocks; b++) {
            HALVES scales[v] = widen(own[b].scales + lane + v * LANES);
#pragma GCC unroll 2
            for (int i = 0; i < BLOCK; i++, left += T, next += WIDTH / 2 * sizeof(Block) / BLOCK) {
                __builtin_prefetch(next, 0, 2);
                HALVES widened[v] = scales[v] * widen(own[b].weights[i] + lane + v * LANES);
                TOKENS HALVES sums[t][v] += left[t] * widened[v];
            }
        }
        TOKENS HALVES at(out + t * rows + row + v * LANES) = sums[t][v];
    }
}

constexpr decltype(&multiply_few<1>) FEW[] = {
    nullptr,         multiply_few<1>, multiply_few<2>, multiply_few<3>,  multiply_few<4>,  multiply_few<5>, multiply_few<6>,
    multiply_few<7>, multiply_few<8>, multiply_few<9>, multiply_few<10>, multiply_few<11>, multiply_few<12>};

void multiply(const Blocks *weights, int64_t rows, int64_t length, const float *inputs, int64_t tokens, float *out) {
    static Scratch packing, summing;
    const int64_t padded = (tokens + ROWS - 1) / ROWS * ROWS;
    float *packed = packing.of(padded * length), *sums = summing.of(tokens * WIDTH);
    if (tokens < (int64_t)std::size(FEW)) {
        for (int64_t t = 0; t < tokens; t++)
            for (int64_t i = 0; i < length; i++) packed[i * tokens + t] = inputs[t * length + i];
        return FEW[tokens](weights, rows, length, packed, out);
    }
    for (int64_t t = 0; t < tokens; t++)  // in the order in which the tiles read them
        for (int64_t start = 0; start < length; start += DEPTH)
            memcpy(packed + start * padded + t * DEPTH, inputs + t * length + start, 4 * DEPTH);
    alignas(64) float panel[DEPTH * WIDTH];
    for (int64_t row = 0; row < rows; row += WIDTH) {
        for (int64_t start = 0; start < length; start += DEPTH) {
            for (int b = 0; b < DEPTH / BLOCK; b++, weights++)
                for (int lane = 0; lane < WIDTH; lane += LANES) {
                    const Vector scale = widen(weights->scales + lane);
                    for (int i = 0; i < BLOCK; i++)
                        at(panel + (b * BLOCK + i) * WIDTH + lane) = scale * widen(weights->weights[i] + lane);
                }
            for (int64_t t = 0; t < tokens; t += ROWS) {
                const float *left = packed + start * padded + t * DEPTH;
                const void *next = t ? (const void *)(left + ROWS * DEPTH) : weights + DEPTH / BLOCK;
                TILES[std::min<int64_t>(ROWS, tokens - t)](left, DEPTH, 1, panel, DEPTH, sums + t * WIDTH, WIDTH,
                                                           start > 0, (const char *)next);
            }
        }
        for (int64_t t = 0; t < tokens; t++) memcpy(out + t * rows + row, sums + t * WIDTH, 4 * WIDTH);
    }
}

}  // namespace
