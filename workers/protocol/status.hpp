#pragma once

#include <atomic>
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

/// The position while a dataset fetches all the samples of a batch in one call.
inline constexpr std::uint64_t every_position = ~std::uint64_t{0};

/// Shared words that say what a host is doing. They can still be read once it is stuck or dead.
struct Status {
  std::atomic<std::uint64_t> stage;
  std::atomic<std::uint64_t> position;  ///< Of the sample in hand, within its batch.
  std::atomic<std::uint64_t> progress;  ///< Rises while a slow start is getting somewhere.
  std::atomic<std::uint64_t> ending;    ///< Set by the trainer: stop after the sample in hand.

  // Only the host's serving thread touches these.
  std::uint64_t entered;       ///< In ticks, which are quicker to read than the clock.
  Timings timings;             ///< In ticks too.
  std::uint64_t ticks_before;  ///< When the effort began,
  std::int64_t time_before;    ///< and that by the clock.

  /// Charges the time since the last call to the stage that ends.
  void enter(Stage next) noexcept;
  /// The effort since the last call.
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
