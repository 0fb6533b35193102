#pragma once

#include <map>
#include <optional>
#include <vector>

#include "workers/pool/host_table.hpp"
#include "workers/scheduling/size_estimator.hpp"

namespace spawnloader::workers {

/// Runs a step that needs memory. If the system refuses, it frees what is idle and tries again.
/// Returns false if that must wait for hosts to leave, and throws if there is nothing more to free.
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

/// Decides when a crew's tasks get memory. It may delay any task but the oldest, so it cannot change a result.
class MemoryBudget {
 public:
  MemoryBudget(HostTable& table, std::size_t limit) noexcept : table_(&table), limit_(limit) {}

  /// Leases to send along with a task.
  std::vector<Lease> initial_leases(Host& host, TaskNumber task, TaskNumber oldest);
  /// The answer to a Request, or nothing if it must wait. It refuses only when the trainer waits too, and so will
  /// drop no more batches.
  std::optional<Grant> request(Host& host, TaskNumber task, std::size_t size, TaskNumber oldest, bool trainer_waits);
  void answered(const Result& result);
  /// The task's memory has left the loader's hands.
  void forget(TaskNumber task);
  /// Whether there is room to work further ahead than the prefetch factor asks.
  bool has_spare_room() const noexcept;
  /// Tries prefetching in full again.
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
