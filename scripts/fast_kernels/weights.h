// A q8_0 matrix, copied once into the order in which a product reads it.
#pragma once
#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "ggml.h"

namespace {

constexpr int BLOCK = 32;  // weights that share a scale

struct Block {
    ggml_fp16_t scale;
    int8_t weights[BLOCK];
};

// `Blocks` holds the same block of several rows, side by side.
template <typename Blocks> const Blocks *interleaved(const Block *matrix, int64_t rows, int64_t blocks) {
    constexpr int64_t width = sizeof(Blocks) / sizeof(Block);
    static std::map<const Block *, Blocks *> known;
    Blocks *&copy = known[matrix];
    if (copy) return copy;
    const size_t page = 1 << 21, size = (rows * blocks * sizeof(Block) / page + 1) * page;
    copy = (Blocks *)aligned_alloc(page, size);
    madvise(copy, size, MADV_HUGEPAGE);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t b = 0; b < blocks; b++) {
            const Block &from = matrix[row * blocks + b];
            Blocks &to = copy[row / width * blocks + b];
            to.scales[row % width] = from.scale;
            for (int i = 0; i < BLOCK; i++) to.set(row % width, i, from.weights[i]);
        }
    return copy;
}

}  // namespace
