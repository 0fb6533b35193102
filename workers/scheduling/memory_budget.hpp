// Decides when a group's tasks get shared memory.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "workers/pool/host_table.hpp"
#include "workers/scheduling/size_estimator.hpp"

namespace spawnloader::workers {

/// Runs a step that needs memory. If the system refuses, it frees idle memory and hosts and tries again. Returns false
/// if the retry must wait for hosts to exit, and throws if there is nothing more to free.
bool run_freeing_idle(HostTable& table, const auto& step) {
  try {
    step();
    return true;
  } catch (const std::system_error& error) {
    if (!shm::is_exhaustion(error)) throw;
  }
  if (table.release_idle()) return false;
  step();
  return true;
}

/// Enforces max_shared_bytes and handles a lack of memory. It only delays tasks, and never the oldest, so it cannot
/// change a result or deadlock.
class MemoryBudget {
 public:
  MemoryBudget(HostTable& table, std::size_t limit) noexcept : table_(&table), limit_(limit) {}

  /// Returns the leases to send along with a task. There may be none.
  std::vector<Lease> initial_leases(Host& host, TaskNumber task, TaskNumber oldest);
  /// Returns the answer to a LeaseRequest, or nothing if the worker must wait. It refuses only while the trainer is
  /// waiting too, because the trainer will then free no more batches.
  std::optional<Grant> request(Host& host, TaskNumber task, std::size_t size, TaskNumber oldest, bool trainer_waits);
  void answered(const Result& result);
  /// Stops counting the task's memory, because its batch was delivered or discarded.
  void forget(TaskNumber task);
  /// Returns whether there is enough memory to work further ahead than the prefetch factor asks.
  bool has_spare_room() const noexcept;
  /// Lets every task have memory again after the system has refused some.
  void resume_prefetching() noexcept { oldest_only_ = false; }

 private:
  Lease lease(Host& host, TaskNumber task, std::size_t size);
  bool fits(std::size_t size) const noexcept { return !oldest_only_ && used_ <= limit_ && size <= limit_ - used_; }
  void reserve_for(TaskNumber oldest, TaskNumber task, std::size_t size);
  std::string refusal(std::size_t size, const std::exception& error) const;

  struct TaskMemory {
    std::size_t bytes = 0;
    bool answered = false;
    std::vector<Block> reserved;
  };

  HostTable* table_;
  std::size_t limit_;
  std::size_t used_ = 0;
  bool oldest_only_ = false;  // The system has refused memory, so only the oldest task gets any.
  SizeEstimator estimator_;
  std::map<TaskNumber, TaskMemory> tasks_;
};

}  // namespace spawnloader::workers
