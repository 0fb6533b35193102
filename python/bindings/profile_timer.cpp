// Runs the thread that times a worker's sampling profile.
#include "profile_timer.hpp"

#include <random>
#include <thread>
#include <utility>

#if defined(_WIN32) && PY_VERSION_HEX < 0x030D0000
// Python exports it, but declares it only in a header that C++ cannot include.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" PyAPI_FUNC(void) _PyEval_SignalReceived(PyInterpreterState* interpreter);
#endif

namespace spawnloader::python {

// Before 3.13, Python does not notice a pending call from another thread until the main thread next takes the GIL.
#if PY_VERSION_HEX >= 0x030D0000

void ProfileTimer::alert(PyThreadState* /*own*/) {}

#elif defined(_WIN32)

// It finds that no signal has arrived, and goes on to the pending calls.
void ProfileTimer::alert(PyThreadState* /*own*/) { _PyEval_SignalReceived(interpreter_); }

#else

// Asking for the GIL makes the main thread release it after Python's switch interval, and take it again.
void ProfileTimer::alert(PyThreadState* own) {
  const auto began = Clock::now();
#if PY_VERSION_HEX < 0x030C0000  // In 3.12 the interval cannot be changed without the GIL.
  constexpr unsigned long usual = 5000;
  constexpr unsigned long brief = 251;  // In microseconds. No program is likely to choose this one itself.
  if (_PyEval_GetSwitchInterval() == usual) _PyEval_SetSwitchInterval(brief);
  PyEval_RestoreThread(own);
  if (_PyEval_GetSwitchInterval() == brief) _PyEval_SetSwitchInterval(usual);
#else
  PyEval_RestoreThread(own);
#endif
  if (is_pending_) unrecorded_ += (Clock::now() - began).count();  // A long native call may have held the GIL.
  PyEval_SaveThread();
}

#endif

ProfileTimer& ProfileTimer::start(const workers::Status& status, py::object record) {
  auto* timer = new ProfileTimer(status, std::move(record));  // NOLINT(cppcoreguidelines-owning-memory)
  std::thread([timer] { timer->run(); }).detach();
  return *timer;
}

bool ProfileTimer::is_making_a_batch() const noexcept {
  const workers::Stage stage = status_->current();
  return status_->importing == 0 &&
         (stage == workers::Stage::sample || stage == workers::Stage::collating || stage == workers::Stage::sending);
}

void ProfileTimer::run() {
  using std::chrono::microseconds;
  constexpr int mean_pause = 10'000;
  constexpr int quiet_turns = 20;
  PyThreadState* const own = PyThreadState_New(interpreter_);
  // The pauses vary, so that they cannot keep step with the samples.
  std::minstd_rand random(static_cast<std::uint32_t>(Clock::now().time_since_epoch().count()));
  std::uniform_int_distribution pause(0, mean_pause);
  for (std::uint32_t seen = 0;;) {
    tasks_.wait(seen);
    auto before = Clock::now() - microseconds(mean_pause / 2);
    std::this_thread::sleep_for(microseconds(pause(random)));
    for (int quiet = 0; quiet < quiet_turns; ++quiet) {
      if (is_making_a_batch()) {
        unrecorded_ += (Clock::now() - before).count();
        if (!is_pending_.exchange(true) && Py_AddPendingCall(record, this) != 0) is_pending_ = false;
        alert(own);
      }
      const std::uint32_t tasks = tasks_;
      if (std::exchange(seen, tasks) != tasks || status_->importing != 0 || is_making_a_batch()) quiet = 0;
      before = Clock::now();
      std::this_thread::sleep_for(microseconds(mean_pause / 2 + pause(random)));
    }
  }
}

int ProfileTimer::record(void* timer) {
  auto& self = *static_cast<ProfileTimer*>(timer);
  self.is_pending_ = false;
  const double seconds = std::chrono::duration<double>(Clock::duration(self.unrecorded_.exchange(0))).count();
  if (py::reinterpret_steal<py::object>(PyObject_CallFunction(self.record_.ptr(), "d", seconds))) return 0;
  // Any other exception comes from the program's own signal handler, and belongs to the code that was interrupted.
  if (PyErr_ExceptionMatches(PyExc_RecursionError) == 0 && PyErr_ExceptionMatches(PyExc_MemoryError) == 0) return -1;
  PyErr_Clear();
  return 0;
}

}  // namespace spawnloader::python
