// Decides when the process that created a cache gives it memory, and when it takes memory back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "shm/cache.hpp"

namespace spawnloader::shm {

/// Returns how much memory the system has free.
using Headroom = std::function<std::uint64_t()>;

/// Shrinks the cache until this much is free, beyond what it always leaves. Returns whether memory was short.
bool make_room(Cache& cache, std::uint64_t size, const Headroom& headroom);

/// Returns a budget that holds all that has been asked for so far.
std::uint64_t needed_budget(const Cache& cache) noexcept;

/// One loader's share in growing a cache. Workers never wait for room, so it keeps some ahead of them, for as long as
/// the trainer waits for batches. Times are in seconds, on any one clock.
class CacheGrowth {
 public:
  explicit CacheGrowth(Headroom headroom) : headroom_(std::move(headroom)) {}

  /// `window` is the number of batches in flight. With no workers, only `grow` adds memory.
  void begin_epoch(Cache& cache, std::uint64_t budget, std::size_t workers, std::size_t window);
  /// Call it when the trainer has its batch, or the end of the epoch. Returns whether `make_room` is due.
  bool after_batch(Cache& cache, double asked, double now, bool is_end);
  /// Returns whether it has added a segment.
  bool grow(Cache& cache, std::uint64_t wanted_room);

 private:
  bool is_waiting() const noexcept;

  Headroom headroom_;
  std::uint64_t budget_ = 0;
  std::size_t workers_ = 0;
  std::size_t window_ = 0;
  std::size_t batches_ = 0;
  std::uint64_t offered_before_ = 0;
  std::uint64_t needed_before_ = 0;
  bool wants_room_ = false;
  double waited_ = 0;
  double elapsed_ = 0;
  double last_batch_ = 0;
  double memory_checked_ = 0;
};

}  // namespace spawnloader::shm
