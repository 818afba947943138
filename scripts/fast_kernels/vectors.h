// The processor's vectors of floats, and the small matrix product that is built from them.
#pragma once
#include <immintrin.h>

#include <algorithm>
#include <vector>

#include "ggml.h"

namespace {

// A tile of ROWS x WIDTH sums fills the processor's vector registers.
#ifdef __AVX512F__
constexpr int LANES = 16, VECTORS = 4;
#else
constexpr int LANES = 8, VECTORS = 2;
#endif
constexpr int WIDTH = LANES * VECTORS, ROWS = 6;

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

Vector &at(const float *place) { return *(Vector *)place; }

#ifdef __AVX512F__
Vector widen(const int8_t *p) { return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)p))); }
Vector widen(const ggml_fp16_t *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p)); }
float total(Vector v) { return _mm512_reduce_add_ps(v); }
#else
Vector widen(const int8_t *p) { return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p))); }
Vector widen(const ggml_fp16_t *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p)); }
float total(Vector v) { return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7])); }
#endif

// Scratch space that starts on a cache line.
struct Scratch {
    std::vector<float> values;
    float *of(size_t size) {
        values.resize(std::max(values.size(), size + 16));
        return (float *)(((uintptr_t)values.data() + 63) & ~uintptr_t(63));
    }
};

// out[r][0..WIDTH) (+)= the sum over i < depth of left[r * down + i * along] * right[i][0..WIDTH)
template <int R>
void tile(const float *left, int64_t down, int64_t along, const float *right, int64_t depth, float *out,
          int64_t stride, bool add, const char *next) {
    Vector sums[R][VECTORS];
#define EACH _Pragma("GCC unroll 6") for (int r = 0; r < R; r++) _Pragma("GCC unroll 4") for (int v = 0; v < VECTORS; v++)
    EACH sums[r][v] = add ? at(out + r * stride + v * LANES) : Vector{};
    for (int64_t i = 0; i < depth; i++) {
        __builtin_prefetch(next + i * WIDTH, 0, 2);
        EACH sums[r][v] += left[r * down + i * along] * at(right + i * WIDTH + v * LANES);
    }
    EACH at(out + r * stride + v * LANES) = sums[r][v];
}

constexpr decltype(&tile<1>) TILES[] = {nullptr, tile<1>, tile<2>, tile<3>, tile<4>, tile<5>, tile<6>};

}  // namespace
