// Declares the queue of blocks that users have dropped.
#pragma once

#include <memory>
#include <optional>

#include "shm/doorbell.hpp"
#include "shm/pool.hpp"

namespace spawnloader::workers {

/// Carries dropped blocks from any of the trainer's threads back to the allocator.
class ReturnQueue {
 public:
  struct Item {
    shm::Extent extent;
    bool forked = false;  ///< The trainer forked while it held the block, so a child may still read it.
  };

  explicit ReturnQueue(std::shared_ptr<const shm::Doorbell> service);
  ReturnQueue(ReturnQueue&&) = delete;
  ~ReturnQueue();

  void push(Item item) noexcept;
  std::optional<Item> pop();
  /// Makes the next push ring the service thread's doorbell. Other pushes make no system call.
  void ring_at_next_push() noexcept;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace spawnloader::workers
