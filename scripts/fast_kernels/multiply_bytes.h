// The matrix product in 8-bit integers, for processors with AVX-512 VNNI.
// Like llama.cpp's own, it rounds each block of inputs to 8 bits first.
#pragma once
#include "vectors.h"
#include "weights.h"

namespace {

constexpr int PAIR = 2, OUTPUTS = PAIR * LANES, TOKENS = 6;

// The instruction wants four unsigned bytes a lane, so 128 is added to each weight.
struct Blocks {
    ggml_fp16_t scales[OUTPUTS];
    uint8_t weights[BLOCK / 4][OUTPUTS][4];
    void set(int row, int i, int8_t weight) { weights[i / 4][row][i % 4] = weight + 128; }
};

struct Inputs {
    int32_t fours[BLOCK / 4];
    int32_t offset;  // takes the added 128 away again
    float scale;
};

bool fits(int64_t rows, int64_t) { return rows % OUTPUTS == 0; }

void round_block(const float *from, Inputs &to) {
    const __m512 low = _mm512_loadu_ps(from), high = _mm512_loadu_ps(from + LANES);
    const float top = _mm512_reduce_max_ps(_mm512_max_ps(_mm512_abs_ps(low), _mm512_abs_ps(high)));
    const float factor = top > 0 ? 127 / top : 0;
    const __m512i first = _mm512_cvtps_epi32(low * factor), second = _mm512_cvtps_epi32(high * factor);
    _mm_storeu_si128((__m128i *)to.fours, _mm512_cvtepi32_epi8(first));
    _mm_storeu_si128((__m128i *)to.fours + 1, _mm512_cvtepi32_epi8(second));
    to.offset = -128 * _mm512_reduce_add_epi32(_mm512_add_epi32(first, second));
    to.scale = top / 127;
}

// OUTPUTS outputs for each of T tokens.
template <int T>
void byte_tile(const Blocks *weights, int64_t blocks, const Inputs *inputs, float *out, int64_t stride) {
#define BOTH _Pragma("GCC unroll 2") for (int v = 0; v < PAIR; v++)
#define ALL_TOKENS _Pragma("GCC unroll 6") for (int t = 0; t < T; t++)
    __m512 sums[T][PAIR], scales[PAIR];
    ALL_TOKENS BOTH sums[t][v] = _mm512_setzero_ps();
    for (int64_t b = 0; b < blocks; b++, weights++, inputs += TOKENS) {
        __m512i dots[T][PAIR], four[PAIR];
        ALL_TOKENS BOTH dots[t][v] = _mm512_set1_epi32(inputs[t].offset);
#pragma GCC unroll 8
        for (int i = 0; i < BLOCK / 4; i++) {
            BOTH __builtin_prefetch(weights[blocks].weights[i][v * LANES], 0, 2);
            BOTH four[v] = _mm512_load_si512(weights->weights[i][v * LANES]);
            ALL_TOKENS {
                const __m512i input = _mm512_set1_epi32(inputs[t].fours[i]);
                // GCC 12 copies and spills registers around the intrinsic.
                BOTH asm("vpdpbusd %2, %1, %0" : "+v"(dots[t][v]) : "v"(four[v]), "v"(input));
            }
        }
        __builtin_prefetch(weights[blocks].scales, 0, 2);
        BOTH scales[v] = _mm512_cvtph_ps(_mm256_load_si256((const __m256i *)weights->scales + v));
        ALL_TOKENS BOTH sums[t][v] += _mm512_cvtepi32_ps(dots[t][v]) * (scales[v] * inputs[t].scale);
    }
    ALL_TOKENS BOTH _mm512_storeu_ps(out + t * stride + v * LANES, sums[t][v]);
}

void multiply(const Blocks *weights, int64_t rows, int64_t length, const float *inputs, int64_t tokens, float *out, int ith, int nth) {
    static constexpr decltype(&byte_tile<1>) BYTE_TILES[] = {
        nullptr, byte_tile<1>, byte_tile<2>, byte_tile<3>, byte_tile<4>, byte_tile<5>, byte_tile<6>};
    static thread_local std::vector<Inputs> rounded;
    const int64_t blocks = length / BLOCK;
    rounded.resize(std::max<size_t>(rounded.size(), (tokens + TOKENS) * blocks));
    for (int64_t t = 0; t < tokens; t++)  // in the order in which the tiles read them
        for (int64_t b = 0; b < blocks; b++)
            round_block(inputs + (t * blocks + b) * BLOCK, rounded[(t / TOKENS * blocks + b) * TOKENS + t % TOKENS]);
    const int64_t tiles = rows / OUTPUTS, first = tiles * ith / nth, last = tiles * (ith + 1) / nth;
    const Inputs *ready = rounded.data();
    weights += first * blocks;
    for (int64_t row = first * OUTPUTS; row < last * OUTPUTS; row += OUTPUTS, weights += blocks)
        for (int64_t t = 0; t < tokens; t += TOKENS)
            BYTE_TILES[std::min<int64_t>(TOKENS, tokens - t)](weights, blocks, ready + t * blocks, out + t * rows + row, rows);
}

}  // namespace
