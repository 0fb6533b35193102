// Declares the order in which tasks are assigned and results are delivered.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "workers/protocol/messages.hpp"

namespace spawnloader::workers {

/// Decides which worker gets each task and which result comes next, as torch's DataLoader does. It sends nothing
/// itself.
class Scheduler {
 public:
  struct Options {
    std::size_t workers = 1;
    std::size_t prefetch = 2;  ///< The number of tasks in flight for each worker.
    bool in_order = true;
    bool any_worker = false;       ///< Tasks are tied to no worker, and any number may be in flight.
    std::size_t first_worker = 0;  ///< The worker that gets the first task. It matters when an epoch is resumed.
  };
  struct Assignment {
    TaskNumber task;
    std::size_t worker;  ///< It is zero with any_worker.
  };

  explicit Scheduler(Options options);

  /// Numbers a new task, unless no worker can take one.
  std::optional<Assignment> assign();
  /// Records a task's outcome. Returns false if the task belongs to an earlier epoch, so that nobody waits for it.
  bool answer(TaskNumber task, Outcome outcome);
  /// Removes and returns the next task to deliver, if it has been answered.
  std::optional<Assignment> take();
  /// Forgets every task and starts again at the first worker.
  void begin_epoch();

  bool empty() const noexcept { return tasks_.empty(); }
  bool is_exhausted(std::size_t worker) const { return exhausted_[worker]; }
  /// Returns how many whole prefetch windows, of workers x prefetch tasks each, are in flight.
  std::size_t windows() const noexcept { return tasks_.size() / options_.workers / options_.prefetch; }
  /// Returns the earliest task that has not been taken.
  std::optional<TaskNumber> oldest() const;

 private:
  struct Entry {
    std::size_t worker;
    bool answered = false;
  };

  Options options_;
  std::map<TaskNumber, Entry> tasks_;
  std::deque<TaskNumber> arrivals_;  // Answered tasks in the order of arrival. It is unused with in_order.
  std::vector<std::size_t> load_;
  std::vector<bool> exhausted_;
  std::size_t active_ = 0;
  std::size_t turn_ = 0;
  TaskNumber next_ = 0;
};

}  // namespace spawnloader::workers
