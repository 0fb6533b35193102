// Declares the shared record of what a host is doing, which the trainer reads for timeouts and crash reports.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "workers/protocol/timings.hpp"

namespace spawnloader::workers {

enum class Stage : std::uint8_t {
  starting,
  loading,
  initialising,
  waiting,
  sample,
  collating,
  sending,
  leasing,
  finishing,
  count
};

/// The stages as stats() groups them. An import counts as such in whichever stage it happens.
enum class Phase : std::uint8_t { starting, importing, loading, initialising, working, count };

struct CurrentPhase {
  Phase phase = Phase::starting;
  std::chrono::steady_clock::time_point since{};
};

/// The value of `position` while a dataset fetches all the samples of a batch in one call.
inline constexpr std::uint64_t every_position = ~std::uint64_t{0};

/// Lies in the channel's segment, so the trainer can still read it when the host is stuck or dead.
struct Status {
  std::atomic<std::uint64_t> stage;
  std::atomic<std::uint64_t> position;    ///< The position of the current sample within its batch.
  std::atomic<std::uint64_t> progress;    ///< Increases while a slow start makes progress.
  std::atomic<std::uint64_t> ending;      ///< The trainer sets it to stop the worker after the current sample.
  std::atomic<std::uint64_t> importing;   ///< It is 1 while the serving thread imports a module.
  std::atomic<std::int64_t> phase_since;  ///< By the steady clock, in nanoseconds.

  // Only the host's serving thread uses these. Ticks are the processor's counter, which is faster to read than the
  // clock.
  std::uint64_t entered;       ///< The tick at which the current stage began.
  std::uint64_t import_began;  ///< The tick at which the current import began.
  Timings timings;             ///< Accumulated in ticks.
  std::uint64_t ticks_before;  ///< The tick of the last take_timings().
  std::int64_t time_before;    ///< The clock's time of the last take_timings().

  /// Starts a stage, and adds the time since the last call to the stage that ends.
  void enter(Stage next) noexcept;
  /// The time between these two calls is left out of the stage's, so that no sample is blamed for it.
  void begin_import() noexcept;
  void end_import() noexcept;
  CurrentPhase phase() const noexcept;
  /// Returns the timings since the last call, in nanoseconds.
  Timings take_timings() noexcept;
  void enter_sample(std::uint64_t at) noexcept {
    enter(Stage::sample);
    position.store(at, std::memory_order_relaxed);
  }
  Stage current() const noexcept {
    const std::uint64_t value = stage.load(std::memory_order_relaxed);
    return value < static_cast<std::uint64_t>(Stage::count) ? static_cast<Stage>(value) : Stage::starting;
  }
};

}  // namespace spawnloader::workers
