// Grants, delays or refuses leases, and keeps memory available for the oldest task.
#include "workers/scheduling/memory_budget.hpp"

#include <numeric>
#include <utility>

#include "workers/os/system.hpp"

namespace spawnloader::workers {

Lease MemoryBudget::lease(Host& host, TaskNumber task, std::size_t size) {
  Lease granted = host.leases.lease(task, size);
  tasks_[task].bytes += granted.piece.size;
  used_ += granted.piece.size;
  table_->forget_removed_segments();
  return granted;
}

std::vector<Lease> MemoryBudget::initial_leases(Host& host, TaskNumber task, TaskNumber oldest) {
  std::vector<Lease> leases;
  const auto& sizes = estimator_.sizes();
  if (task == oldest) tasks_[task].reserved.clear();
  if (sizes.empty() || !fits(std::reduce(sizes.begin(), sizes.end()))) return leases;
  try {
    for (const std::size_t size : sizes) {
      if (task != oldest) reserve_for(oldest, task, size);
      leases.push_back(lease(host, task, size));
    }
  } catch (const std::exception&) {
    return leases;  // The worker will ask for the rest, and request() handles a lack of memory.
  }
  return leases;
}

// Memory leased to a newer task is freed only after the oldest task has been delivered. So that the oldest cannot be
// starved, the same amount is reserved for it until it asks for memory itself.
void MemoryBudget::reserve_for(TaskNumber oldest, TaskNumber task, std::size_t size) {
  TaskMemory& memory = tasks_[oldest];
  std::size_t bytes = memory.bytes;
  for (const Block& block : memory.reserved) bytes += block.bytes().size();
  if (memory.answered || bytes >= tasks_[task].bytes + size) return;
  memory.reserved.push_back(table_->memory.hand_over(table_->memory.allocate(size)));
}

std::optional<Grant> MemoryBudget::request(Host& host, TaskNumber task, std::size_t size, TaskNumber oldest,
                                           bool trainer_waits) {
  if (task == oldest) tasks_[task].reserved.clear();
  if (task != oldest && !fits(size)) return std::nullopt;
  std::optional<Grant> grant;
  try {
    run_freeing_idle(*table_, [&] {
      if (task != oldest) reserve_for(oldest, task, size);
      grant = Grant{.lease = lease(host, task, size)};
    });
  } catch (const std::exception& error) {
    // The oldest task gets one retry, because the system may need a moment to notice the memory that was freed.
    const bool first_refusal = !std::exchange(oldest_only_, true);
    if (task == oldest && first_refusal) return request(host, task, size, oldest, trainer_waits);
    if (task == oldest && trainer_waits) {
      grant = Grant::refuse(refusal(size, error));
      grant->lacks_descriptors = shm::lacks_descriptors(error);
    }
  }
  return grant;
}

std::string MemoryBudget::refusal(std::size_t size, const std::exception& error) const {
  const std::size_t used = table_->memory.pool().used();
  return "out of memory: a batch needs a block of " + std::to_string(size) + " bytes (" + error.what() +
         "). Idle workers and memory were freed, and prefetching was stopped. This loader has " +
         std::to_string(used_) + " bytes in flight and the program holds " +
         std::to_string(used > used_ ? used - used_ : 0) + " in other batches; " + describe_system_memory() +
         ". Lower batch_size or num_workers, or keep fewer batches.";
}

void MemoryBudget::answered(const Result& result) {
  if (result.outcome == Outcome::batch) estimator_.learn(result.needed);
  forget(result.number);
  TaskMemory& memory = tasks_[result.number];
  memory.answered = true;
  for (const Piece& piece : result.delivered) memory.bytes += piece.size;
  used_ += memory.bytes;
}

bool MemoryBudget::has_spare_room() const noexcept {
  constexpr std::size_t max_bytes_ahead = std::size_t{1} << 30;
  return used_ < max_bytes_ahead && fits(1);
}

void MemoryBudget::forget(TaskNumber task) {
  if (const auto memory = tasks_.extract(task)) used_ -= memory.mapped().bytes;
}

}  // namespace spawnloader::workers
