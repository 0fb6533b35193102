// Declares the trainer's handle to a block that holds part of a delivered batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "shm/pool.hpp"

namespace spawnloader::workers {

class ReturnQueue;

/// Shared memory that a worker has filled. It stays valid after the worker and the pool are gone. Any thread may
/// destroy it, and that takes no lock.
class Block {
 public:
  Block(std::shared_ptr<ReturnQueue> returns, std::shared_ptr<const shm::Segment> segment, shm::Extent extent) noexcept;
  Block(Block&&) noexcept = default;
  Block& operator=(Block&& other) noexcept;
  ~Block();

  std::span<std::byte> bytes() const noexcept { return segment_->bytes().subspan(extent_.offset, extent_.size); }

 private:
  std::shared_ptr<ReturnQueue> returns_;
  std::shared_ptr<const shm::Segment> segment_;
  shm::Extent extent_;
  std::uint64_t forks_;
};

}  // namespace spawnloader::workers
