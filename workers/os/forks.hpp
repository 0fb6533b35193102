// Counts forks, so that an object can tell that it has been shared with a child or inherited from a parent.
#pragma once

#include <cstdint>

namespace spawnloader::workers {

struct Forks {
  std::uint64_t children = 0;  ///< Increases whenever this process forks.
  std::uint64_t depth = 0;     ///< Increases in the child of a fork.
};

/// Counts only the forks after the first call.
Forks forks() noexcept;

}  // namespace spawnloader::workers
