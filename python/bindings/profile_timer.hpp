// Declares the timer behind a worker's sampling profile.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "bindings.hpp"
#include "workers/protocol/status.hpp"

namespace spawnloader::python {

/// Has Python's main thread call a function about 100 times a second while it makes a batch, between two bytecodes.
///
/// A Python thread could look only when the main thread releases the GIL, and would blame the calls that do so for the
/// code before them. A signal could make a library's system call fail.
class ProfileTimer {
 public:
  /// The timer and its thread last as long as the process. `record` gets the seconds that its call stands for.
  static ProfileTimer& start(const workers::Status& status, py::object record);

  /// Wakes the thread, which sleeps while there are no tasks.
  void begin_task() noexcept {
    tasks_.fetch_add(1);
    tasks_.notify_one();
  }

 private:
  using Clock = std::chrono::steady_clock;

  ProfileTimer(const workers::Status& status, py::object record) : status_(&status), record_(std::move(record)) {}

  [[noreturn]] void run();
  bool is_making_a_batch() const noexcept;
  /// Makes the main thread look at its pending calls now.
  void alert(PyThreadState* own);
  static int record(void* timer);

  const workers::Status* status_;
  py::object record_;
  PyInterpreterState* interpreter_ = PyInterpreterState_Get();
  std::atomic<std::uint32_t> tasks_ = 0;
  std::atomic<Clock::rep> unrecorded_ = 0;
  std::atomic<bool> is_pending_ = false;
};

}  // namespace spawnloader::python
