#include "workers/scheduling/worker_counters.hpp"

#include <algorithm>
#include <functional>

namespace spawnloader::workers {

void Tally::add(std::size_t worker, const Effort& effort, const std::string& task) {
  constexpr std::size_t most_samples = 5;
  Worker& total = workers[worker];
  ++total.batches;
  total.effort.samples += effort.samples;
  total.effort.collation += effort.collation;
  total.effort.idle += effort.idle;
  if (slowest.size() == most_samples) {
    if (effort.slowest <= slowest.back().nanoseconds) return;
    slowest.pop_back();
  }
  const auto place = std::ranges::upper_bound(slowest, effort.slowest, std::greater(), &Sample::nanoseconds);
  slowest.insert(place, {effort.slowest, effort.slowest_position, task});
}

void Tally::delivered() {
  last = shm::Clock::now();
  if (deliveries++ == 0) first = last;
  if (deliveries > 1) waited += waiting;
  waiting = {};
}

}  // namespace spawnloader::workers
