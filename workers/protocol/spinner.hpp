#pragma once

#include <algorithm>

#include "shm/doorbell.hpp"

namespace spawnloader::workers {

/// Looks a few more times before sleeping, for as long as that pays. A slow peer costs next to no CPU.
///
/// It does not go by how long sleeps last: where waking up is slow, they would then never end.
class Spinner {
 public:
  /// `ready` yields first, since the peer may need this very core. False if the caller should sleep.
  bool spin(const auto& ready) {
    if (sleeps_ != 0) {
      --sleeps_;
      return false;
    }
    const auto start = shm::Clock::now();
    bool found = false;
    shm::Clock::duration time{};
    while (!found && time <= spin_time) {
      found = ready();
      time = shm::Clock::now() - start;
    }
    misses_ = found ? 0 : std::min(2 * misses_ + 1, max_misses);
    sleeps_ = misses_ / 2;
    // On a busy machine a yield gives away a whole time slice, where a sleeper would be woken at once.
    if (time > 10 * spin_time) {
      sleeps_ += busy_backoff_;
      busy_backoff_ = std::min(4 * busy_backoff_ + 32, max_busy_backoff);
    } else if (busy_backoff_ != 0) {
      --busy_backoff_;
    }
    return found;
  }

 private:
  static constexpr std::chrono::microseconds spin_time{100};
  static constexpr int max_misses = 31;
  static constexpr int max_busy_backoff = 500;

  int sleeps_ = 0;  // Before it spins again.
  int misses_ = 0;
  int busy_backoff_ = 0;
};

}  // namespace spawnloader::workers
