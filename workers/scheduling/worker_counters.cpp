// Adds each batch's timings to the totals of its epoch.
#include "workers/scheduling/worker_counters.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

namespace spawnloader::workers {
namespace {

double in_seconds(auto time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

void WorkerCounters::record(const Span& span) {
  constexpr std::size_t max_spans = 20'000;  // Two for each of 10,000 batches, in 640 KB.
  const auto place = static_cast<std::size_t>(recorded++ % max_spans);
  if (place == timeline.size()) timeline.emplace_back();
  timeline[place] = span;
}

void WorkerCounters::add(std::size_t worker, const Timings& timings, const std::string& task) {
  constexpr std::size_t max_samples = 5;
  Worker& total = workers[worker];
  ++total.batches;
  total.timings.samples += timings.samples;
  total.timings.collation += timings.collation;
  total.timings.idle += timings.idle;
  using Nanoseconds = std::chrono::duration<double, std::nano>;
  const auto spent = [](std::uint64_t time) { return in_seconds(Nanoseconds(static_cast<double>(time))); };
  record({static_cast<double>(worker), spent(timings.finished) - in_seconds(began.time_since_epoch()),
          spent(timings.samples), spent(timings.collation)});
  if (slowest.size() == max_samples) {
    if (timings.slowest <= slowest.back().nanoseconds) return;
    slowest.pop_back();
  }
  const auto place = std::ranges::upper_bound(slowest, timings.slowest, std::greater(), &Sample::nanoseconds);
  slowest.insert(place, {timings.slowest, timings.slowest_position, task});
}

void WorkerCounters::add_wait(shm::Clock::time_point from, shm::Clock::time_point to, Phase before,
                              CurrentPhase after) {
  const auto change = std::clamp(after.since, from, to);
  waited.at(static_cast<std::size_t>(before)) += change - from;
  waited.at(static_cast<std::size_t>(after.phase)) += to - change;
  waiting += to - from;
}

void WorkerCounters::delivered() {
  ++deliveries;
  record({-1, in_seconds(shm::Clock::now() - began), in_seconds(waiting), 0});
  waiting = {};
}

}  // namespace spawnloader::workers
