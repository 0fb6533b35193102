// Sends a block back to the allocator when its handle is destroyed.
#include "workers/memory/block.hpp"

#include <utility>

#include "workers/memory/return_queue.hpp"
#include "workers/os/forks.hpp"

namespace spawnloader::workers {

Block::Block(std::shared_ptr<ReturnQueue> returns, std::shared_ptr<const shm::Segment> segment,
             shm::Extent extent) noexcept
    : returns_(std::move(returns)), segment_(std::move(segment)), extent_(extent), forks_(forks().children) {}

Block& Block::operator=(Block&& other) noexcept {
  std::swap(returns_, other.returns_);
  std::swap(segment_, other.segment_);
  std::swap(extent_, other.extent_);
  std::swap(forks_, other.forks_);
  return *this;
}

Block::~Block() {
  if (returns_) returns_->push({.extent = extent_, .forked = forks().children != forks_});
}

}  // namespace spawnloader::workers
