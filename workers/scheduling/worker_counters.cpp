// Adds each batch's timings to the totals of its epoch.
#include "workers/scheduling/worker_counters.hpp"

#include <algorithm>
#include <functional>

namespace spawnloader::workers {

void WorkerCounters::add(std::size_t worker, const Timings& timings, const std::string& task) {
  constexpr std::size_t max_samples = 5;
  Worker& total = workers[worker];
  ++total.batches;
  total.timings.samples += timings.samples;
  total.timings.collation += timings.collation;
  total.timings.idle += timings.idle;
  if (slowest.size() == max_samples) {
    if (timings.slowest <= slowest.back().nanoseconds) return;
    slowest.pop_back();
  }
  const auto place = std::ranges::upper_bound(slowest, timings.slowest, std::greater(), &Sample::nanoseconds);
  slowest.insert(place, {timings.slowest, timings.slowest_position, task});
}

void WorkerCounters::delivered() {
  last = shm::Clock::now();
  if (deliveries++ == 0) first = last;
  if (deliveries > 1) waited += waiting;
  waiting = {};
}

}  // namespace spawnloader::workers
