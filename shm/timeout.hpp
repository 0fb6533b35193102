// Converts a deadline to the timeout of a system call.
#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

#include "shm/doorbell.hpp"

namespace spawnloader::shm {

/// Returns the timeout for poll or WaitForSingleObject. Both read -1 as no limit.
inline int milliseconds_until(Clock::time_point deadline) {
  if (deadline == never) return -1;
  const Clock::time_point now = Clock::now();
  if (deadline <= now) return 0;
  const long long left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count();
  return static_cast<int>(std::min<long long>(left, std::numeric_limits<int>::max()));
}

}  // namespace spawnloader::shm
