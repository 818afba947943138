// Faster matrix products and attention for llama-server on x86.
// With FAST_KERNELS=1, serve_model.sh links these in front of llama.cpp's, which take other cases.
#include <atomic>

#include "attention.h"
#include "ggml-cpu-impl.h"
#ifdef __AVX512VNNI__
#include "multiply_bytes.h"
#else
#include "multiply_pairs.h"
#endif

extern "C" {

bool __real_llamafile_sgemm(const ggml_compute_params *, int64_t, int64_t, int64_t, const void *, int64_t,
                            const void *, int64_t, void *, int64_t, int, int, int);
void __real_ggml_compute_forward_flash_attn_ext(const ggml_compute_params *, ggml_tensor *);

bool __wrap_llamafile_sgemm(const ggml_compute_params *params, int64_t m, int64_t n, int64_t blocks, const void *a,
                            int64_t lda, const void *b, int64_t ldb, void *c, int64_t ldc, int a_type, int b_type,
                            int c_type) {
    const int64_t length = blocks * BLOCK;
    if (a_type != GGML_TYPE_Q8_0 || b_type != GGML_TYPE_F32 || c_type != GGML_TYPE_F32 ||
        !fits(m, length) || lda != blocks || ldb != length || ldc != m)
        return __real_llamafile_sgemm(params, m, n, blocks, a, lda, b, ldb, c, ldc, a_type, b_type, c_type);
    static std::atomic_flag copying = ATOMIC_FLAG_INIT;
    while (copying.test_and_set(std::memory_order_acquire)) {}
    const Blocks *weights = interleaved<Blocks>((const Block *)a, m, blocks);
    copying.clear(std::memory_order_release);
    multiply(weights, m, length, (const float *)b, n, (float *)c, params->ith, params->nth);
    return true;
}

void __wrap_ggml_compute_forward_flash_attn_ext(const ggml_compute_params *params, ggml_tensor *out) {
    const ggml_tensor *q = out->src[0], *k = out->src[1], *v = out->src[2], *mask = out->src[3];
    const float *settings = (const float *)out->op_params;  // the scale, then a bias and a cap
    const int64_t size = k->ne[0];  // of a head: 64 in SmolLM2 and 128 in SmolLM3
    if (!mask || mask->ne[2] > 1 || out->src[4] || out->src[5] || settings[1] || settings[2] ||
        q->type != GGML_TYPE_F32 || k->type != GGML_TYPE_F16 || v->type != GGML_TYPE_F16 || (size != 64 && size != 128) ||
        v->ne[0] != size || k->ne[1] % WIDTH || k->ne[3] != q->ne[3])
        return __real_ggml_compute_forward_flash_attn_ext(params, out);
    for (int64_t sequence = 0; sequence < q->ne[3]; sequence++)
        for (int64_t head = params->ith; head < k->ne[2]; head += params->nth)
            (size == 64 ? attend<64> : attend<128>)(out, sequence, head, settings[0]);
}

}  // extern "C"
