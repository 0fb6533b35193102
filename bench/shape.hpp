// Defines the large batch that the loader benchmarks and the memory-copy benchmark share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shape {

inline constexpr std::size_t floats = std::size_t{3} * 224 * 224;
inline constexpr std::size_t batch_size = 64;
inline constexpr int workers = 2;
inline constexpr int warming_batches = 200;  // This is enough for every worker to touch every block.

}  // namespace shape
