#include <pthread.h>

#include <atomic>

#include "workers/os/forks.hpp"

namespace spawnloader::workers {

Forks forks() noexcept {
  static std::atomic<std::uint64_t> children;
  static std::atomic<std::uint64_t> depth;
  // Counted on both sides of the fork, so that a block that another thread takes or drops meanwhile is covered.
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { ++children; }, [] { ++children; }, [] { ++depth; });
  return {.children = children, .depth = depth};
}

}  // namespace spawnloader::workers
