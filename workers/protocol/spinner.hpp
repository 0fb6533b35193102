// Decides whether a reader polls briefly before it sleeps on its doorbell.
#pragma once

#include <algorithm>

#include "shm/doorbell.hpp"

namespace spawnloader::workers {

/// Polls for a short time before a sleep, and backs off while polling keeps failing. A slow peer therefore costs almost
/// no CPU.
///
/// The decision does not use the length of past sleeps. On a system that wakes threads slowly every sleep is long, so
/// polling would never be tried again.
class Spinner {
 public:
  /// Returns true if `ready` became true, and false if the caller should sleep. `ready` must yield before it checks,
  /// because the peer may be waiting for this core.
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
    // On a busy machine a yield loses a whole time slice, whereas a sleeping thread is woken at once.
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

  int sleeps_ = 0;  // The number of waits that sleep at once before polling is tried again.
  int misses_ = 0;
  int busy_backoff_ = 0;
};

}  // namespace spawnloader::workers
