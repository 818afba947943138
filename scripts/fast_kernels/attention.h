// Attention in 32-bit floats, over keys and values stored in 16 bits.
#pragma once
#include <cmath>
#include <cstring>

#include "vec.h"
#include "vectors.h"

namespace {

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
template <int HEAD>
void attend(ggml_tensor *out, int64_t sequence, int64_t head, float scale) {
    static thread_local Scratch turned, widened, scoring;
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
