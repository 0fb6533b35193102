// Counts forks with pthread_atfork.
#include <pthread.h>

#include <atomic>

#include "workers/os/forks.hpp"

namespace spawnloader::workers {

Forks forks() noexcept {
  static std::atomic<std::uint64_t> children;
  static std::atomic<std::uint64_t> depth;
  // `children` increases both before and after the fork, so that a block that another thread creates or drops during
  // the fork also sees a change.
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { ++children; }, [] { ++children; }, [] { ++depth; });
  return {.children = children, .depth = depth};
}

}  // namespace spawnloader::workers
