// Allocates batch memory, collects dropped blocks and removes idle segments.
#include "workers/memory/batch_memory.hpp"

#include <utility>

namespace spawnloader::workers {

Piece BatchMemory::allocate(std::size_t size) {
  collect();
  active_ = true;
  const shm::Extent extent = pool_.allocate(size);
  return {extent.segment, extent.offset, extent.size};
}

Block BatchMemory::hand_over(Piece piece) {
  return {returns_, pool_.segment(piece.segment), {piece.segment, piece.offset, piece.size}};
}

void BatchMemory::collect() {
  while (const auto item = returns_->pop()) {
    active_ = true;
    if (item->forked) {
      pool_.abandon(item->extent);
    } else {
      pool_.free(item->extent);
    }
  }
}

shm::Clock::time_point BatchMemory::trim(shm::Clock::duration idle_limit) {
  // While blocks are being allocated and dropped, the timer calls this often enough. Once that stops there is no timer,
  // so the next dropped block must wake the service thread.
  if (!active_) returns_->ring_at_next_push();
  collect();
  const auto now = shm::Clock::now();
  pool_.trim(now - idle_limit);
  const bool was_active = std::exchange(active_, false);
  if (const auto oldest = pool_.oldest_empty()) return *oldest + idle_limit;
  return was_active ? now + idle_limit : shm::never;
}

}  // namespace spawnloader::workers
