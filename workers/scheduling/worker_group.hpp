// Declares the workers of one iterator, as the trainer uses them: it submits tasks and receives events.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "workers/memory/block.hpp"
#include "workers/pool/host_pool.hpp"
#include "workers/scheduling/activity.hpp"
#include "workers/scheduling/scheduler.hpp"
#include "workers/scheduling/worker_counters.hpp"

namespace spawnloader::workers {

class GroupState;

struct Delivery {
  TaskNumber task = 0;
  std::size_t worker = 0;
  Outcome outcome = Outcome::batch;  ///< It is never Outcome::skipped.
  std::string payload;
  std::vector<Block> blocks;
};
/// A worker has died.
struct Death {
  Activity activity;
  /// If true, all the worker's batches have been delivered, and this event repeats until restart() or stop() is called.
  /// If false, the group has stopped.
  bool restartable = false;
};

/// A slow task delays the next batch and other workers have nothing to do, so the caller may submit one more task.
struct NeedsTask {};
/// No task is left. After stop(), it means that every worker has dropped its dataset.
struct Finished {};
/// The deadline passed, or a signal handler ran.
struct Nothing {};
using Event = std::variant<Nothing, Delivery, Note, Death, NeedsTask, Finished>;

/// The workers of one iterator. Any thread may use it.
///
/// Submit tasks while has_room() is true, at the start of an epoch and after each Delivery.
class WorkerGroup {
 public:
  struct Options {
    HostRequirements requirements;
    Scheduler::Options schedule;
    /// Leases beyond this limit are delayed. Delivered batches do not count, and the oldest task never waits.
    std::size_t max_shared_bytes = std::numeric_limits<std::size_t>::max();
    bool survives_deaths = false;
    /// How many new hosts may start and load the dataset at once. The rest follow in the order of their first tasks.
    std::size_t max_starting = std::numeric_limits<std::size_t>::max();
    /// For this long, unless the caller waits for the group, no host is started in place of one that another group may
    /// give back. A new iterator is usually made just before the one that it replaces is dropped.
    shm::Clock::duration start_delay{};
    /// How many workers get a host. It may be fewer than all only with `schedule.any_worker`.
    std::size_t active_workers = std::numeric_limits<std::size_t>::max();
  };

  /// Takes one Begin payload for each worker. Returns at once: workers start in the background.
  WorkerGroup(HostPool& pool, Options options, std::vector<std::string> payloads);
  WorkerGroup(WorkerGroup&&) = delete;
  /// Stops the workers without waiting for them.
  ~WorkerGroup();

  /// Returns the task's number, or nothing if no worker can take it.
  std::optional<TaskNumber> submit(std::string payload);
  /// Promises that no task follows. A worker that has answered its tasks then gives its host to a group that lacks
  /// one, as an exhausted worker does. It means nothing to persistent workers.
  void end_tasks();
  /// Returns whether fewer tasks are in flight than the prefetch window holds.
  bool has_room() const;
  Event next(shm::Clock::time_point deadline = shm::never);
  /// Like next(), but takes only a Note. It also returns when the group stops.
  std::optional<Note> next_note(shm::Clock::time_point deadline);
  /// Starts a new epoch. Tasks of the old one still run, as they do in torch, and their results are dropped.
  void begin_epoch(const std::string& payload);
  /// Replaces a worker after a restartable Death. Another host gets this Begin payload, and then the epoch's unanswered
  /// tasks.
  void restart(std::size_t worker, std::string payload);
  /// Changes `Options::active_workers`. A worker beyond the count ends its host once it has answered its tasks.
  void set_active_workers(std::size_t count);
  /// Tells the workers to stop after their current sample.
  void stop();
  /// Returns whether the group has stopped by the deadline. A worker's death also stops it, unless it is restartable.
  bool wait_until_stopped(shm::Clock::time_point deadline);

  /// Returns what a worker is doing. It first waits, until the deadline, for a host to accept the work.
  Activity activity(std::size_t worker, shm::Clock::time_point deadline = {});
  void kill(std::size_t worker);
  WorkerCounters counters() const;
  /// Returns the oldest task that has no result. No worker will touch anything that was sent with an earlier one.
  TaskNumber oldest_unanswered() const;

 private:
  std::shared_ptr<HostTable> table_;
  std::unique_ptr<GroupState> state_;
};

}  // namespace spawnloader::workers
