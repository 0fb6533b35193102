#include "spawnloader/workers/status.hpp"

#include <chrono>
#include <utility>

namespace spawnloader::workers {

void Status::enter(Stage next) noexcept {
  const std::int64_t now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  const auto lap = static_cast<std::uint64_t>(now - std::exchange(entered, now));
  switch (current()) {
    case Stage::sample:
      effort.samples += lap;
      if (lap > effort.slowest) {
        effort.slowest = lap;
        effort.slowest_position = position.load(std::memory_order_relaxed);
      }
      break;
    case Stage::collating:
    case Stage::sending:
      effort.collation += lap;
      break;
    case Stage::waiting:
    case Stage::leasing:
      effort.idle += lap;
      break;
    default:
      effort = {};  // An epoch begins.
  }
  stage.store(static_cast<std::uint64_t>(next), std::memory_order_relaxed);
}

}  // namespace spawnloader::workers
