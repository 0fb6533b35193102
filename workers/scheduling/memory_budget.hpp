#pragma once

#include <map>
#include <optional>
#include <vector>

#include "workers/pool/host_table.hpp"
#include "workers/scheduling/size_estimator.hpp"

namespace spawnloader::workers {

/// Runs a step that needs memory. If the system refuses, it frees what is idle and tries again.
/// Returns false if that must wait for hosts to leave, and throws if there is nothing more to free.
bool with_relief(Roster& roster, const auto& step) {
  try {
    step();
    return true;
  } catch (const std::system_error& error) {
    if (!shm::is_exhaustion(error)) throw;
  }
  if (roster.relieve()) return false;
  step();
  return true;
}

/// Decides when a crew's tasks get memory. It may delay any task but the oldest, so it cannot change a result.
class Purse {
 public:
  Purse(Roster& roster, std::size_t budget) noexcept : roster_(&roster), budget_(budget) {}

  /// Leases to send along with a task.
  std::vector<Lease> advance(Host& host, TaskNumber task, TaskNumber oldest);
  /// The answer to a Request, or nothing if it must wait. It refuses only when the trainer waits too, and so will
  /// drop no more batches.
  std::optional<Grant> request(Host& host, TaskNumber task, std::size_t size, TaskNumber oldest, bool trainer_waits);
  void answered(const Result& result);
  /// The task's memory has left the loader's hands.
  void forget(TaskNumber task);
  /// Whether there is room to work further ahead than the prefetch factor asks.
  bool is_flush() const noexcept;
  /// Tries prefetching in full again.
  void relax() noexcept { frugal_ = false; }

 private:
  Lease lend(Host& host, TaskNumber task, std::size_t size);
  bool affords(std::size_t size) const noexcept { return !frugal_ && spent_ <= budget_ && size <= budget_ - spent_; }
  void hold_back_for(TaskNumber oldest, TaskNumber task, std::size_t size);
  std::string refusal(std::size_t size, const std::exception& error) const;

  struct Account {
    std::size_t bytes = 0;
    bool answered = false;
    std::vector<Block> held_back;
  };

  Roster* roster_;
  std::size_t budget_;
  std::size_t spent_ = 0;
  bool frugal_ = false;  // The system has refused memory, so only the oldest task gets any.
  Forecast forecast_;
  std::map<TaskNumber, Account> accounts_;
};

}  // namespace spawnloader::workers
