// Faster matrix products and attention for llama-server on one x86 thread, in 32-bit floats.
// With FAST_KERNELS=1, serve_model.sh links these in front of llama.cpp's, which take other cases.
#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "ggml-cpu-impl.h"
#include "vec.h"

namespace {

// A tile of ROWS x WIDTH sums fills the processor's vector registers.
#ifdef __AVX512F__
constexpr int LANES = 16, VECTORS = 4;
#else
constexpr int LANES = 8, VECTORS = 2;
#endif
constexpr int WIDTH = LANES * VECTORS, ROWS = 6;
constexpr int BLOCK = 32;  // q8_0 weights that share a scale
constexpr int DEPTH = 64;  // terms of a sum that stay in the first-level cache together
constexpr int HEAD = 64;   // the reference model's head size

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

struct Block {
    ggml_fp16_t scale;
    int8_t weights[BLOCK];
};

// The same block of WIDTH rows, side by side.
struct Blocks {
    ggml_fp16_t scales[WIDTH];
    int8_t weights[BLOCK][WIDTH];
};

const Blocks *interleaved(const Block *matrix, int64_t rows, int64_t blocks) {
    static std::map<const Block *, Blocks *> known;
    Blocks *&copy = known[matrix];
    if (copy) return copy;
    const size_t page = 1 << 21, size = (rows * blocks * sizeof(Block) / page + 1) * page;
    copy = (Blocks *)aligned_alloc(page, size);
    madvise(copy, size, MADV_HUGEPAGE);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t b = 0; b < blocks; b++) {
            const Block &from = matrix[row * blocks + b];
            Blocks &to = copy[row / WIDTH * blocks + b];
            to.scales[row % WIDTH] = from.scale;
            for (int i = 0; i < BLOCK; i++) to.weights[i][row % WIDTH] = from.weights[i];
        }
    return copy;
}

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

template <typename T> T *row_of(const ggml_tensor *t, int64_t i1, int64_t i2, int64_t i3) {
    return (T *)((char *)t->data + i1 * t->nb[1] + i2 % t->ne[2] * t->nb[2] + i3 % t->ne[3] * t->nb[3]);
}

// Turns scores into weights, and gives the factor that makes those sum to 1.
float soften(float *scores, const ggml_fp16_t *mask, int64_t keys, float scale) {
    Vector tops = Vector{} - INFINITY;
    for (int64_t i = 0; i < keys; i += LANES) {
        const Vector v = at(scores + i) = at(scores + i) * scale + widen(mask + i);
        tops = v > tops ? v : tops;
    }
    float top = -INFINITY;
    for (int lane = 0; lane < LANES; lane++) top = std::max(top, tops[lane]);
    return 1 / ggml_vec_soft_max_f32(keys, scores, scores, top);
}

// One sequence's attention through one head of keys and values, which `group` heads of queries share.
void attend(ggml_tensor *out, int64_t sequence, int64_t head, float scale) {
    static Scratch turned, widened, scoring;
    const ggml_tensor *q = out->src[0], *k = out->src[1], *v = out->src[2], *mask = out->src[3];
    const int64_t tokens = q->ne[1], group = q->ne[2] / k->ne[2], queries = tokens * group;
    auto masked = [&](int64_t query) { return row_of<ggml_fp16_t>(mask, query / group, 0, sequence); };
    auto query_at = [&](int64_t query) { return row_of<float>(q, query / group, head * group + query % group, sequence); };
    std::vector<int64_t> seen(tokens, k->ne[1]);
    for (int64_t t = 0; t < tokens; t++) {
        const ggml_fp16_t *row = masked(t * group);
        int64_t last = k->ne[1] - 1;
        while (last > 0 && row[last] == 0xFC00) last--;  // minus infinity
        seen[t] = (last / WIDTH + 1) * WIDTH;
    }
    const int64_t most = *std::max_element(seen.begin(), seen.end());
    const bool few = queries <= ROWS;  // too few to repay turning the keys
    float *keys = turned.of(most * HEAD), *values = widened.of(most * HEAD), *scores = scoring.of(ROWS * most);
    const char *k0 = row_of<char>(k, 0, head, sequence), *v0 = row_of<char>(v, 0, head, sequence);
    const float *asking[ROWS];
    for (int64_t r = 0; few && r < queries; r++) asking[r] = query_at(r);
    for (int64_t i = 0; i < most; i++) {
        Vector key[HEAD / LANES];
        for (int line = 0; line < 2 * HEAD; line += 64) {
            __builtin_prefetch(k0 + (i + 12) * k->nb[1] + line);
            __builtin_prefetch(v0 + (i + 12) * v->nb[1] + line);
        }
        for (int d = 0; d < HEAD; d += LANES) {
            key[d / LANES] = widen((const ggml_fp16_t *)(k0 + i * k->nb[1]) + d);
            at(values + d / WIDTH * most * WIDTH + i * WIDTH + d % WIDTH) = widen((const ggml_fp16_t *)(v0 + i * v->nb[1]) + d);
        }
        for (int64_t r = 0; few && r < queries; r++) {
            Vector sum{};
            for (int d = 0; d < HEAD; d += LANES) sum += key[d / LANES] * at(asking[r] + d);
            scores[r * most + i] = total(sum);
        }
        for (int d = 0; !few && d < HEAD; d++) keys[(i / WIDTH * HEAD + d) * WIDTH + i % WIDTH] = key[d / LANES][d % LANES];
    }
    for (int64_t first = 0; first < queries; first += ROWS) {
        const int rows = std::min<int64_t>(ROWS, queries - first);
        const int64_t reach = *std::max_element(&seen[first / group], &seen[(first + rows - 1) / group] + 1);
        alignas(64) float asked[ROWS * HEAD], mixed[ROWS * HEAD];
        float factors[ROWS];
        for (int r = 0; r < rows; r++) memcpy(asked + r * HEAD, query_at(first + r), 4 * HEAD);
        for (int64_t i = 0; !few && i < reach; i += WIDTH)
            TILES[rows](asked, HEAD, 1, keys + i * HEAD, HEAD, scores + i, most, false, (char *)keys);
        for (int r = 0; r < rows; r++) factors[r] = soften(scores + r * most, masked(first + r), reach, scale);
        for (int d = 0; d < HEAD; d += WIDTH)
            TILES[rows](scores, most, 1, values + d * most, reach, mixed + d, HEAD, false, (char *)values);
        for (int r = 0; r < rows; r++) {
            float *result = row_of<float>(out, head * group + (first + r) % group, (first + r) / group, sequence);
            for (int d = 0; d < HEAD; d++) result[d] = mixed[r * HEAD + d] * factors[r];
        }
    }
}

}  // namespace

extern "C" {

bool __real_llamafile_sgemm(const ggml_compute_params *, int64_t, int64_t, int64_t, const void *, int64_t,
                            const void *, int64_t, void *, int64_t, int, int, int);
void __real_ggml_compute_forward_flash_attn_ext(const ggml_compute_params *, ggml_tensor *);

bool __wrap_llamafile_sgemm(const ggml_compute_params *params, int64_t m, int64_t n, int64_t blocks, const void *a,
                            int64_t lda, const void *b, int64_t ldb, void *c, int64_t ldc, int a_type, int b_type,
                            int c_type) {
    const int64_t length = blocks * BLOCK;
    if (params->nth > 1 || a_type != GGML_TYPE_Q8_0 || b_type != GGML_TYPE_F32 || c_type != GGML_TYPE_F32 ||
        m % WIDTH || length % DEPTH || lda != blocks || ldb != length || ldc != m)
        return __real_llamafile_sgemm(params, m, n, blocks, a, lda, b, ldb, c, ldc, a_type, b_type, c_type);
    multiply(interleaved((const Block *)a, m, blocks), m, length, (const float *)b, n, (float *)c);
    return true;
}

void __wrap_ggml_compute_forward_flash_attn_ext(const ggml_compute_params *params, ggml_tensor *out) {
    const ggml_tensor *q = out->src[0], *k = out->src[1], *v = out->src[2], *mask = out->src[3];
    const float *settings = (const float *)out->op_params;  // the scale, then a bias and a cap
    if (params->nth > 1 || !mask || mask->ne[2] > 1 || out->src[4] || out->src[5] || settings[1] || settings[2] ||
        q->type != GGML_TYPE_F32 || k->type != GGML_TYPE_F16 || v->type != GGML_TYPE_F16 || k->ne[0] != HEAD ||
        v->ne[0] != HEAD || k->ne[1] % WIDTH || k->ne[3] != q->ne[3])
        return __real_ggml_compute_forward_flash_attn_ext(params, out);
    for (int64_t sequence = 0; sequence < q->ne[3]; sequence++)
        for (int64_t head = 0; head < k->ne[2]; head++) attend(out, sequence, head, settings[0]);
}

}  // extern "C"
