// Assigns tasks round-robin, and delivers results in the order of submission or of arrival.
#include "workers/scheduling/scheduler.hpp"

#include <stdexcept>

namespace spawnloader::workers {

Scheduler::Scheduler(Options options) : options_(options) {
  if (options.workers == 0 || options.prefetch == 0)
    throw std::invalid_argument("workers and prefetch must be positive");
  begin_epoch();
  turn_ = options.first_worker % options.workers;
}

std::optional<Scheduler::Assignment> Scheduler::assign() {
  const auto give = [&](std::size_t worker) {
    ++load_[worker];
    tasks_.emplace_hint(tasks_.end(), next_, Entry{worker});
    return Assignment{next_++, worker};
  };
  if (options_.any_worker) return give(0);
  for (std::size_t tried = 0; tried < options_.workers; ++tried) {
    const std::size_t worker = turn_;
    turn_ = (turn_ + 1) % options_.workers;
    if (exhausted_[worker]) continue;
    // Without in_order, a worker that already has its share of tasks is skipped, so that a slow one gets fewer.
    if (!options_.in_order && load_[worker] >= options_.prefetch * options_.workers / active_) continue;
    return give(worker);
  }
  return std::nullopt;
}

bool Scheduler::answer(TaskNumber task, Outcome outcome) {
  const auto found = tasks_.find(task);
  if (found == tasks_.end()) return false;
  found->second.answered = true;
  if (outcome == Outcome::exhausted && !exhausted_[found->second.worker]) {
    exhausted_[found->second.worker] = true;
    --active_;
  }
  if (!options_.in_order) arrivals_.push_back(task);
  return true;
}

std::optional<Scheduler::Assignment> Scheduler::take() {
  auto entry = tasks_.begin();
  if (!arrivals_.empty()) {
    entry = tasks_.find(arrivals_.front());
    arrivals_.pop_front();
  }
  if (entry == tasks_.end() || !entry->second.answered) return std::nullopt;
  const Assignment taken{entry->first, entry->second.worker};
  --load_[taken.worker];
  tasks_.erase(entry);
  return taken;
}

void Scheduler::begin_epoch() {
  tasks_.clear();
  arrivals_.clear();
  load_.assign(options_.workers, 0);
  exhausted_.assign(options_.workers, false);
  active_ = options_.workers;
  turn_ = 0;
}

std::optional<TaskNumber> Scheduler::oldest() const {
  return tasks_.empty() ? std::nullopt : std::optional(tasks_.begin()->first);
}

}  // namespace spawnloader::workers
