// Declares the doorbell, a named kernel event that wakes a thread in another process.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include "shm/usage_counters.hpp"

namespace spawnloader::shm {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

/// Wakes one sleeping thread, from any process. A call of ring() before the wait is not lost, and several such calls
/// end only one wait.
class Doorbell {
 public:
  static Doorbell create();
  static Doorbell open(const std::string& name);

  Doorbell(Doorbell&&) noexcept = default;
  Doorbell& operator=(Doorbell&&) noexcept = default;
  ~Doorbell() = default;

  const std::string& name() const noexcept { return name_; }
  void ring() const noexcept;
  /// Returns true if it was rung. Returns false at the deadline, or earlier if a signal handler ran.
  bool wait(Clock::time_point deadline = never) const;

 private:
  struct Object;
  Doorbell(std::string name, std::shared_ptr<Object> object) noexcept
      : name_(std::move(name)), object_(std::move(object)) {
    counters::doorbell_opened();
  }

  std::string name_;
  std::shared_ptr<Object> object_;  // Unlike unique_ptr, it can be destroyed where Object is not defined.
};

}  // namespace spawnloader::shm
