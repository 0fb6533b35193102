// Declares the doorbell, a named kernel event that wakes a thread in another process.
#pragma once

#include <chrono>
#include <memory>
#include <string>

namespace spawnloader::shm {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

/// Wakes one sleeping thread, from any process. A call of ring() before the wait is not lost, and several such calls
/// end only one wait.
class Doorbell {
 public:
  static Doorbell create();
  static Doorbell open(const std::string& name);

  Doorbell(Doorbell&&) noexcept;
  Doorbell& operator=(Doorbell&&) noexcept;
  ~Doorbell();

  const std::string& name() const noexcept { return name_; }
  void ring() const noexcept;
  /// Returns true if it was rung. Returns false at the deadline, or earlier if a signal handler ran.
  bool wait(Clock::time_point deadline = never) const;

 private:
  struct Object;
  Doorbell(std::string name, std::unique_ptr<Object> object);

  std::string name_;
  std::unique_ptr<Object> object_;
};

}  // namespace spawnloader::shm
