// Records which shared memory one host may write to.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "workers/memory/batch_memory.hpp"

namespace spawnloader::workers {

/// Checks the memory that a host's results name against its leases, and frees all its leases once it has exited.
class LeaseTable {
 public:
  explicit LeaseTable(BatchMemory& memory) noexcept : memory_(&memory) {}
  LeaseTable(LeaseTable&&) = delete;
  ~LeaseTable() { clear(); }

  Lease lease(TaskNumber task, std::size_t size);
  /// Ends a task's leases and returns the delivered blocks. If the result names memory that was not leased, it throws
  /// shm::Corruption and changes nothing.
  std::vector<Block> finish_task(const Result& result);
  void release(Piece piece);
  /// Forgets a removed segment. Returns true if the host had been given a lease in it, and so must unmap it.
  bool forget(shm::SegmentId segment) { return known_.erase(segment) != 0; }
  /// Frees every lease. Call it only after the host has exited.
  void clear();

 private:
  BatchMemory* memory_;
  std::map<TaskNumber, std::vector<Piece>> leases_;
  std::set<Piece> kept_;
  std::set<shm::SegmentId> known_;
};

}  // namespace spawnloader::workers
