// The matrix product in 8-bit integers, for processors with AVX2, which sum products in 16 bits.
// Each group of eight inputs is rounded as finely as it can be without overflowing such a sum.
#pragma once
#include "vectors.h"
#include "weights.h"

namespace {

constexpr int OUTPUTS = 16, GROUPS = 4, PAIRS = 4;  // input i of a block is in group i % GROUPS

// The instruction wants unsigned bytes, so 128 is added to each weight.
struct Blocks {
    ggml_fp16_t scales[OUTPUTS];
    uint8_t weights[2][PAIRS][OUTPUTS][2][2];
    void set(int row, int i, int8_t weight) { weights[i % 4 / 2][i / 8][row][i % 2][i / 4 % 2] = weight + 128; }
};

// Every field holds 16 bits for each group, and is read two groups at a time.
struct Inputs {
    int32_t pairs[PAIRS][2];
    int32_t offsets[2];  // take the added 128 away again
    int32_t steps[2];    // of the rounding, in the token's unit
};

bool fits(int64_t rows, int64_t) { return rows % OUTPUTS == 0; }

__m128 size_of(__m128 v) { return _mm_andnot_ps(_mm_set1_ps(-0.f), v); }

// With this step a pair's two products, and a group's eight, fit into 16 bits whatever the weights.
__m128 finest_step(const float *block) {
    __m128 top = _mm_setzero_ps(), sum = top;
    for (int p = 0; p < PAIRS; p++) {
        const __m128 a = _mm_loadu_ps(block + 8 * p), b = _mm_loadu_ps(block + 8 * p + 4);
        top = _mm_max_ps(_mm_max_ps(top, size_of(a + b)), _mm_max_ps(size_of(a), size_of(b)));
        sum += size_of(a) + size_of(b);
    }
    return _mm_max_ps(top * (1.f / 127), sum * (1.f / 254));
}

void store_groups(int32_t *to, __m128i values) {
    _mm_storel_epi64((__m128i *)to, _mm_shuffle_epi8(values, _mm_set1_epi64x(0x0D0C090805040100)));
}

// Rounds one token's inputs, and gives their unit.
float round_token(const float *from, int64_t blocks, __m128 *finest, Inputs *to, int64_t stride) {
    __m128 tops = _mm_set1_ps(1e-25f);
    for (int64_t b = 0; b < blocks; b++) tops = _mm_max_ps(tops, finest[b] = finest_step(from + b * BLOCK));
    const float unit = std::max({tops[0], tops[1], tops[2], tops[3]}) / 32000;
    for (int64_t b = 0; b < blocks; b++, from += BLOCK, to += stride) {
        const __m128 steps = _mm_floor_ps(finest[b] * (1 / unit)) + 1, factors = 1 / (steps * unit);
        __m128i sum = _mm_setzero_si128();
        for (int p = 0; p < PAIRS; p++) {
            const __m128i first = _mm_cvtps_epi32(_mm_loadu_ps(from + 8 * p) * factors);
            const __m128i second = _mm_cvtps_epi32(_mm_loadu_ps(from + 8 * p + 4) * factors);
            sum = _mm_add_epi32(sum, _mm_add_epi32(first, second));
            store_groups(to->pairs[p], (first & _mm_set1_epi32(255)) | _mm_slli_epi32(second, 8));
        }
        store_groups(to->offsets, _mm_mullo_epi32(sum, _mm_set1_epi32(-128)));
        store_groups(to->steps, _mm_cvtps_epi32(steps));
    }
    return unit;
}

// Adds half a block to the OUTPUTS sums of every token. Each turn of the loop sums one token's products and
// scales those of the token before, in the order that ran fastest on Zen 3. The first turn adds 0 to sums[-2..-1].
__attribute__((always_inline)) inline void add_half(const Blocks &block, int half, const Inputs *inputs, int64_t tokens, __m256 *sums) {
#define BOTH _Pragma("GCC unroll 2") for (int v = 0; v < 2; v++)
    const __m256i *w = (const __m256i *)block.weights[half];
    const __m256 scales[2] = {widen(block.scales), widen(block.scales + 8)};
    __m256i dots[2] = {}, a, b, c, e;
    const char *in = (const char *)&inputs->pairs[0][half], *end = in + tokens * sizeof(Inputs);
    asm volatile(".p2align 5; 1:;"
        "vpbroadcastd 0(%[in]), %[e];"
        "vpmaddubsw %[e], %[w1], %[c];"
        "vpbroadcastd 8(%[in]), %[b];"
        "vpbroadcastd 32(%[in]), %[a];"
        "vpaddw %[a], %[c], %[c];"
        "vpmaddubsw %[e], %[w0], %[e];"
        "vpaddw %[a], %[e], %[e];"
        "vpmaddubsw %[b], %[w3], %[a];"
        "vpaddw %[c], %[a], %[c];"
        "vpbroadcastd 16(%[in]), %[a];"
        "vpmaddubsw %[b], %[w2], %[b];"
        "vpaddw %[e], %[b], %[e];"
        "vpmaddubsw %[a], %[w4], %[b];"
        "vpmaddubsw %[a], %[w5], %[a];"
        "vpaddw %[c], %[a], %[c];"
        "vpbroadcastd 24(%[in]), %[a];"
        "vpaddw %[e], %[b], %[e];"
        "vpbroadcastd -8(%[in]), %[b];"
        "vpmaddwd %[d0], %[b], %[d0];"
        "vpmaddwd %[d1], %[b], %[b];"
        "vcvtdq2ps %[b], %[b];"
        "vpmaddubsw %[a], %[w6], %[d1];"
        "vfmadd213ps -32(%[sums]), %[s1], %[b];"
        "vmovaps %[b], -32(%[sums]);"
        "vcvtdq2ps %[d0], %[b];"
        "vfmadd213ps -64(%[sums]), %[s0], %[b];"
        "vmovaps %[b], -64(%[sums]);"
        "vpaddw %[e], %[d1], %[d0];"
        "vpmaddubsw %[a], %[w7], %[e];"
        "vpaddw %[c], %[e], %[d1];"
        "add $48, %[in]; add $64, %[sums]; cmp %[end], %[in]; jb 1b"
        : [in] "+r"(in), [sums] "+r"(sums), [d0] "+x"(dots[0]), [d1] "+x"(dots[1]), [a] "=&x"(a), [b] "=&x"(b), [c] "=&x"(c), [e] "=&x"(e)
        : [end] "r"(end), [s0] "x"(scales[0]), [s1] "x"(scales[1]), [w0] "x"(w[0]), [w1] "x"(w[1]), [w2] "x"(w[2]), [w3] "x"(w[3]),
          [w4] "x"(w[4]), [w5] "x"(w[5]), [w6] "x"(w[6]), [w7] "x"(w[7])
        : "memory", "cc");
    const __m256i steps = _mm256_set1_epi32(inputs[tokens - 1].steps[half]);
    BOTH sums[v - 2] += _mm256_cvtepi32_ps(_mm256_madd_epi16(dots[v], steps)) * scales[v];
}

// Thread `ith` of `nth` computes its share of the rows.
void multiply(const Blocks *weights, int64_t rows, int64_t length, const float *inputs, int64_t tokens, float *out, int ith, int nth) {
    static thread_local Scratch rounding, summing, stepping, scaling;
    const int64_t blocks = length / BLOCK, tiles = rows / OUTPUTS;
    Inputs *rounded = (Inputs *)rounding.of((tokens * blocks + 1) * sizeof(Inputs) / 4) + 1;
    __m256 *sums = (__m256 *)summing.of((tokens + 1) * OUTPUTS) + 2;
    float *units = scaling.of(tokens), *finest = stepping.of(blocks * GROUPS);
    for (int64_t t = 0; t < tokens; t++) units[t] = round_token(inputs + t * length, blocks, (__m128 *)finest, rounded + t, tokens);
    for (int64_t tile = tiles * ith / nth; tile < tiles * (ith + 1) / nth; tile++) {
        std::fill(sums, sums + 2 * tokens, _mm256_setzero_ps());
        for (int64_t b = 0; b < blocks; b++) {
            const Blocks *block = weights + tile * blocks + b;
            for (size_t line = 0; line < sizeof(Blocks); line += 64) __builtin_prefetch((const char *)(block + 8) + line, 0, 2);
            add_half(*block, 0, rounded + b * tokens, tokens, sums);
            add_half(*block, 1, rounded + b * tokens, tokens, sums);
        }
        for (int64_t t = 0; t < tokens; t++) BOTH at(out + t * rows + tile * OUTPUTS + 8 * v) = sums[2 * t + v] * units[t];
    }
}

}  // namespace
