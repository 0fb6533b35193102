#include "workers/memory/batch_memory.hpp"

#include <utility>

namespace spawnloader::workers {

Piece Memory::allocate(std::size_t size) {
  collect();
  active_ = true;
  const shm::Extent extent = pool_.allocate(size);
  return {extent.segment, extent.offset, extent.size};
}

Block Memory::hand_over(Piece piece) {
  return {returns_, pool_.segment(piece.segment), {piece.segment, piece.offset, piece.size}};
}

void Memory::collect() {
  while (const auto item = returns_->pop()) {
    active_ = true;
    if (item->forked) {
      pool_.abandon(item->extent);
    } else {
      pool_.free(item->extent);
    }
  }
}

shm::Clock::time_point Memory::trim(shm::Clock::duration patience) {
  // While blocks come and go, a timer is enough. Once they stop, the next one dropped must wake us.
  if (!active_) returns_->ring_at_next_push();
  collect();
  const auto now = shm::Clock::now();
  pool_.trim(now - patience);
  const bool was_active = std::exchange(active_, false);
  if (const auto oldest = pool_.oldest_empty()) return *oldest + patience;
  return was_active ? now + patience : shm::never;
}

}  // namespace spawnloader::workers
