#pragma once

#include <algorithm>

#include "spawnloader/shm/doorbell.hpp"

namespace spawnloader::workers {

/// Looks a few more times before sleeping, while waits are shorter than waking up takes. A slow peer costs no CPU.
class Spinner {
 public:
  /// `ready` yields first, since the peer may need this very core. False if the caller should sleep and call slept().
  bool spin(const auto& ready) {
    if (doubt_ != 0) return false;
    for (const auto start = shm::Clock::now();;) {
      const bool found = ready();
      const auto time = shm::Clock::now() - start;
      // On a busy machine a yield gives away a whole time slice, where a sleeper would be woken at once.
      if (time > brief) doubt_ = time > 10 * brief ? sleeps_when_crowded : sleeps_after_a_miss;
      if (found || doubt_ != 0) return found;
    }
  }

  void slept(shm::Clock::duration time) noexcept {
    if (time > 2 * brief) {
      doubt_ = std::max(doubt_, sleeps_after_a_miss);
    } else if (doubt_ != 0) {
      --doubt_;
    }
  }

 private:
  static constexpr std::chrono::microseconds brief{100};
  static constexpr int sleeps_after_a_miss = 3;
  static constexpr int sleeps_when_crowded = 300;

  int doubt_ = sleeps_after_a_miss;
};

}  // namespace spawnloader::workers
