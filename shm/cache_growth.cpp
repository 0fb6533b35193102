// The limits within which a cache grows.
#include "shm/cache_growth.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

namespace spawnloader::shm {
namespace {

constexpr std::uint64_t smallest_cache_segment = 16U << 20U;
constexpr std::uint64_t most_usual_segments = 128;  // Each adds at least a sixteenth to the others.
// With the largest index, this keeps a program that reads each file once below 512 MB.
constexpr std::uint64_t limit_without_repeats = 440U << 20U;
// The cache shrinks when less than this is free, and grows only while twice as much stays free.
constexpr std::uint64_t least_free = 512U << 20U;
constexpr double memory_check_seconds = 0.25;
// The trainer counts as waiting if it spends this share of its recent time so.
constexpr double waiting_share = 0.05;
constexpr double decay = 0.9;

}  // namespace

bool make_room(Cache& cache, std::uint64_t size, const Headroom& headroom) {
  if (cache.counters().capacity == 0) return false;
  std::uint64_t free = headroom();
  if (free >= size + least_free) return false;
  for (std::size_t freed = 1; freed != 0 && free < size + least_free; free += freed) freed = cache.shrink();
  return true;
}

std::uint64_t needed_budget(const Cache& cache) noexcept {
  const Cache::Counters now = cache.counters();
  // Each segment may end in room that is too small to use.
  return now.needed + now.largest * std::min(now.needed / smallest_cache_segment + 1, most_usual_segments);
}

void CacheGrowth::begin_epoch(Cache& cache, std::uint64_t budget, std::size_t workers, std::size_t window) {
  budget_ = budget;
  workers_ = workers;
  window_ = window;
  const Cache::Counters now = cache.counters();
  const std::uint64_t newly_needed = now.needed - std::exchange(needed_before_, now.needed);
  if (batches_ != 0 && workers != 0 && newly_needed != 0 && now.needed > now.used && is_waiting()) {
    // The last epoch left images to store. Those of the first batches are made before the trainer has waited again.
    grow(cache, std::min(now.needed - now.used, newly_needed * (window + workers + 2) / batches_));
  } else if (batches_ != 0 && !wants_room_) {
    cache.trim();  // The last epoch had nothing to store.
  }
  batches_ = 0;
  wants_room_ = false;
  offered_before_ = now.offered;
}

bool CacheGrowth::is_waiting() const noexcept { return waited_ > waiting_share * elapsed_; }

bool CacheGrowth::after_batch(Cache& cache, double asked, double now, bool is_end) {
  if (!is_end) ++batches_;
  // Each worker's first batch includes its start, which no cache shortens.
  if (batches_ > workers_ && !is_end) {
    waited_ = waited_ * decay + now - asked;
    elapsed_ = elapsed_ * decay + now - last_batch_;
  }
  last_batch_ = now;
  if (workers_ != 0) {
    const std::uint64_t offered = cache.counters().offered - offered_before_;
    const std::uint64_t spare = 2 * offered * (window_ + 2) / std::max<std::size_t>(2 * batches_ + window_, 1);
    wants_room_ = spare != 0;
    const bool is_too_short_to_tell = is_end && batches_ <= workers_;
    if (wants_room_ && (is_too_short_to_tell || is_waiting())) grow(cache, spare);
  }
  if (now < memory_checked_ + memory_check_seconds) return false;
  memory_checked_ = now;
  return true;
}

bool CacheGrowth::grow(Cache& cache, std::uint64_t wanted_room) {
  const Cache::Counters now = cache.counters();
  const std::uint64_t limit = std::min(budget_, limit_without_repeats + 2 * now.offered_again);
  if (now.room >= wanted_room || limit <= now.capacity) return false;
  const std::uint64_t wanted =
      std::max({wanted_room - now.room, 2 * now.largest, now.capacity / 16, smallest_cache_segment});
  const std::uint64_t size = std::min({wanted, limit - now.capacity, std::uint64_t{Cache::largest_segment}});
  if (size < std::min(smallest_cache_segment, budget_ - now.capacity)) return false;
  if (headroom_() < 2 * least_free + now.room + size) return false;
  wants_room_ = true;
  try {
    return cache.grow(size);
  } catch (const std::system_error&) {  // Batches need the memory more.
    return false;
  }
}

}  // namespace spawnloader::shm
