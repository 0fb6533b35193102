// Declares the worker's allocator over the shared memory that is leased to it.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "workers/host/connection.hpp"

namespace spawnloader::workers {

/// A block as the worker sees it. It stays leased for as long as anyone holds it, even after its task.
struct LeasedBlock {
  Piece piece;
  std::span<std::byte> bytes;
  std::shared_ptr<const shm::Segment> segment;
};

/// Thrown when no shared memory is available. The message says why.
class OutOfSharedMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The result of one task, before it is sent.
struct Answer {
  Outcome outcome = Outcome::skipped;
  std::string payload;
  /// Blocks of this task that nobody else holds. The trainer receives them in this order.
  std::vector<std::shared_ptr<const LeasedBlock>> delivered;
};

/// The shared memory that a worker may write. Only the serving thread may use it.
class Workspace {
 public:
  explicit Workspace(Connection& connection) noexcept : connection_(&connection) {}

  /// Allocates a block during a task, and asks the trainer if the task's leases are too small. Throws
  /// OutOfSharedMemory.
  std::shared_ptr<const LeasedBlock> allocate(std::size_t size);
  /// Returns the block of this task that contains these bytes, or null.
  std::shared_ptr<const LeasedBlock> find(std::span<const std::byte> bytes) const;
  /// Returns whether anyone holds the block besides the caller and this workspace.
  static bool is_referenced(const std::shared_ptr<const LeasedBlock>& block) noexcept;
  bool in_task() const noexcept { return in_task_; }

  void open(const Task& task);
  void answer(TaskNumber task, Answer answer);
  /// Gives back the blocks of earlier tasks that nobody holds any more.
  void release_unused();
  void forget(shm::SegmentId segment) { segments_.erase(segment); }

 private:
  struct Known {
    std::string name;
    std::size_t size = 0;
    std::shared_ptr<const shm::Segment> mapping;
  };

  void accept(const Lease& lease);
  void reclaim();
  void ask(std::size_t size);
  std::shared_ptr<const shm::Segment> map(shm::SegmentId id);

  Connection* connection_;
  std::map<shm::SegmentId, Known> segments_;
  std::multimap<std::size_t, Piece> spare_;  // The unused parts of the task's leases, by size.
  std::map<const std::byte*, std::shared_ptr<const LeasedBlock>> leased_;  // The task's blocks, by address.
  std::vector<std::shared_ptr<const LeasedBlock>> kept_;
  bool in_task_ = false;
};

}  // namespace spawnloader::workers
