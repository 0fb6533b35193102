// Implements the queue of dropped blocks with moodycamel's lock-free queue.
#include "workers/memory/return_queue.hpp"

#include <concurrentqueue.h>

#include <atomic>

#include "workers/os/forks.hpp"

namespace spawnloader::workers {

struct ReturnQueue::Body {
  std::shared_ptr<const shm::Doorbell> service;
  std::uint64_t depth = forks().depth;
  std::atomic<bool> armed = false;
  moodycamel::ConcurrentQueue<Item> queue;
};

ReturnQueue::ReturnQueue(std::shared_ptr<const shm::Doorbell> service) : body_(std::make_unique<Body>()) {
  body_->service = std::move(service);
}

ReturnQueue::~ReturnQueue() = default;

void ReturnQueue::push(Item item) noexcept {
  if (forks().depth != body_->depth) return;  // In a forked child, only the parent may free the block.
  body_->queue.enqueue(item);                 // If this fails for lack of memory, the block leaks, which is safe.
  if (body_->armed.exchange(false)) body_->service->ring();
}

std::optional<ReturnQueue::Item> ReturnQueue::pop() {
  Item item;
  return body_->queue.try_dequeue(item) ? std::optional(item) : std::nullopt;
}

// This is an exchange and not a store, so that the next pop sees every push that found the flag clear.
void ReturnQueue::ring_at_next_push() noexcept { body_->armed.exchange(true); }

}  // namespace spawnloader::workers
