#pragma once

#include <map>
#include <set>
#include <vector>

#include "workers/memory/batch_memory.hpp"

namespace spawnloader::workers {

/// Everything that one host may write to. It checks the host's claims, and frees the rest once the host has exited.
class LeaseTable {
 public:
  explicit LeaseTable(BatchMemory& memory) noexcept : memory_(&memory) {}
  LeaseTable(LeaseTable&&) = delete;
  ~LeaseTable() { clear(); }

  Lease lease(TaskNumber task, std::size_t size);
  /// Ends a task's leases and returns the delivered pieces. Throws shm::Corruption, and then changes nothing.
  std::vector<Block> finish_task(const Result& result);
  void release(Piece piece);
  /// True if the host had been told of the segment.
  bool forget(shm::SegmentId segment) { return known_.erase(segment) != 0; }
  /// Only for a host that has exited.
  void clear();

 private:
  BatchMemory* memory_;
  std::map<TaskNumber, std::vector<Piece>> leases_;
  std::set<Piece> kept_;
  std::set<shm::SegmentId> known_;
};

}  // namespace spawnloader::workers
