#pragma once

#include "spawnloader/shm/doorbell.hpp"

namespace spawnloader::workers {

/// Looks a few more times before sleeping, while waits are shorter than waking up takes. A slow peer costs no CPU.
class Spinner {
 public:
  /// `ready` yields first, since the peer may need this very core. False if the caller should sleep and call slept().
  bool spin(const auto& ready) {
    if (doubt_ != 0) return false;
    const auto end = shm::Clock::now() + brief;
    do {
      if (ready()) return true;
    } while (shm::Clock::now() < end);
    doubt_ = sleeps_after_a_miss;
    return false;
  }

  void slept(shm::Clock::duration time) noexcept {
    if (time > 2 * brief) {
      doubt_ = sleeps_after_a_miss;
    } else if (doubt_ != 0) {
      --doubt_;
    }
  }

 private:
  static constexpr std::chrono::microseconds brief{100};
  static constexpr int sleeps_after_a_miss = 3;

  int doubt_ = sleeps_after_a_miss;
};

}  // namespace spawnloader::workers
