#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "workers/memory/block.hpp"
#include "workers/memory/return_queue.hpp"
#include "workers/protocol/messages.hpp"

namespace spawnloader::workers {

/// The trainer's batch memory: the allocator, and the way back to it for blocks that have left. One thread at a time.
class BatchMemory {
 public:
  explicit BatchMemory(std::shared_ptr<const shm::Doorbell> service)
      : returns_(std::make_shared<ReturnQueue>(std::move(service))) {}

  /// Throws std::system_error if the system refuses.
  Piece allocate(std::size_t size);
  void free(Piece piece) { pool_.free({piece.segment, piece.offset, piece.size}); }
  /// The piece is freed when the block is dropped.
  Block hand_over(Piece piece);

  /// Removes the segments that have been empty this long. Returns when to call again, short of a ring.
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
