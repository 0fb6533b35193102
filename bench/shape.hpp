#pragma once

#include <cstddef>
#include <cstdint>

// The large batch that the loaders and the limit share.
namespace shape {

inline constexpr std::size_t floats = std::size_t{3} * 224 * 224;
inline constexpr std::size_t batch_size = 64;
inline constexpr int workers = 2;
inline constexpr int warming_batches = 200;  // Until every worker has touched every block.

}  // namespace shape
