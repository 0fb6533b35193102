// Declares the trainer's shared memory for batches.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "workers/memory/block.hpp"
#include "workers/memory/return_queue.hpp"
#include "workers/protocol/messages.hpp"

namespace spawnloader::workers {

/// Allocates blocks, and frees those that users have dropped. Use it from one thread at a time.
class BatchMemory {
 public:
  explicit BatchMemory(std::shared_ptr<const shm::Doorbell> service)
      : returns_(std::make_shared<ReturnQueue>(std::move(service))) {}

  /// Throws std::system_error if the system refuses.
  Piece allocate(std::size_t size);
  void free(Piece piece) { pool_.free({piece.segment, piece.offset, piece.size}); }
  /// Wraps the piece in a Block, which frees it when it is destroyed.
  Block hand_over(Piece piece);

  /// Removes the segments that have been empty for `idle_limit`. Returns when to call it again, unless the service
  /// doorbell rings earlier.
  shm::Clock::time_point trim(shm::Clock::duration idle_limit);
  std::vector<shm::SegmentId> take_removed() { return pool_.take_removed(); }
  const shm::Pool& pool() const noexcept { return pool_; }

  /// Frees the blocks that have been dropped.
  void collect();

 private:
  shm::Pool pool_;
  std::shared_ptr<ReturnQueue> returns_;
  bool active_ = false;
};

}  // namespace spawnloader::workers
