// Measures how long a worker spends in each stage.
#include "workers/protocol/status.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#ifdef _MSC_VER
#include <intrin.h>
#elif defined(__x86_64__)
#include <x86intrin.h>
#endif

namespace spawnloader::workers {
namespace {

std::int64_t nanoseconds() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

#if defined(_M_X64) || defined(__x86_64__)
std::uint64_t ticks() noexcept { return __rdtsc(); }
#else
std::uint64_t ticks() noexcept { return static_cast<std::uint64_t>(nanoseconds()); }
#endif

// Returns the ticks since `since`, and updates it. The counters of two cores may disagree, so it guards against time
// going backwards.
std::uint64_t lap_to(std::uint64_t now, std::uint64_t& since) noexcept {
  const std::uint64_t before = std::exchange(since, now);
  return now > before ? now - before : 0;
}

}  // namespace

Timings Status::take_timings() noexcept {
  const std::int64_t now = nanoseconds();
  const auto time = static_cast<double>(now - std::exchange(time_before, now));
  const auto count =
      std::max({lap_to(ticks(), ticks_before), timings.samples + timings.collation + timings.idle, std::uint64_t{1}});
  Timings taken = std::exchange(timings, {});
  for (std::uint64_t* part : {&taken.samples, &taken.collation, &taken.idle, &taken.slowest})
    *part = static_cast<std::uint64_t>(static_cast<double>(*part) * time / static_cast<double>(count));
  taken.finished = static_cast<std::uint64_t>(now);
  return taken;
}

void Status::enter(Stage next) noexcept {
  const std::uint64_t lap = lap_to(ticks(), entered);
  switch (current()) {
    case Stage::sample:
      timings.samples += lap;
      if (lap > timings.slowest) {
        timings.slowest = lap;
        timings.slowest_position = position.load(std::memory_order_relaxed);
      }
      break;
    case Stage::collating:
    case Stage::sending:
      timings.collation += lap;
      break;
    case Stage::waiting:
    case Stage::leasing:
      timings.idle += lap;
      break;
    default:
      take_timings();  // The worker was starting or initialising, so the epoch's timings start from zero here.
      phase_since = time_before;
  }
  stage.store(static_cast<std::uint64_t>(next), std::memory_order_relaxed);
}

void Status::begin_import() noexcept {
  import_began = ticks();
  phase_since = nanoseconds();
  importing = 1;
}

void Status::end_import() noexcept {
  entered += lap_to(ticks(), import_began);
  phase_since = nanoseconds();
  importing = 0;
}

CurrentPhase Status::phase() const noexcept {
  const std::chrono::steady_clock::time_point since(
      std::chrono::duration_cast<std::chrono::steady_clock::duration>(std::chrono::nanoseconds(phase_since.load())));
  if (importing != 0) return {Phase::importing, since};
  switch (current()) {
    case Stage::starting:
      return {Phase::starting, since};
    case Stage::loading:
      return {Phase::loading, since};
    case Stage::initialising:
      return {Phase::initialising, since};
    default:
      return {Phase::working, since};
  }
}

}  // namespace spawnloader::workers
