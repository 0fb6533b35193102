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
    bool forked = false;  ///< A child of the trainer may still read it.
  };

  explicit ReturnQueue(std::shared_ptr<const shm::Doorbell> service);
  ReturnQueue(ReturnQueue&&) = delete;
  ~ReturnQueue();

  void push(Item item) noexcept;
  std::optional<Item> pop();
  /// Has the next push ring the service thread. Otherwise a push makes no system call.
  void ring_at_next_push() noexcept;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace spawnloader::workers
