#pragma once

#include <cstdint>

namespace spawnloader::workers {

struct Forks {
  std::uint64_t children = 0;  ///< How often this process has forked.
  std::uint64_t depth = 0;     ///< Rises in the child of a fork.
};

/// Counted from the first call.
Forks forks() noexcept;

}  // namespace spawnloader::workers
