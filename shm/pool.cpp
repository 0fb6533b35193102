// Implements best-fit allocation, and the growth and trimming of the pool.
#include "shm/pool.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <stdexcept>
#include <utility>

namespace spawnloader::shm {
namespace {

// Windows reserves address space in steps of 64 KiB.
constexpr std::size_t segment_step = std::size_t{64} << 10;
// Small blocks share a segment of this size, so that they do not cost a kernel object each.
constexpr std::size_t smallest_segment = std::size_t{1} << 20;
// Each segment costs a handle. Growing by an eighth of the capacity keeps their number logarithmic when a user keeps
// every batch.
constexpr std::size_t growth_divisor = 8;

}  // namespace

Extent Pool::allocate(std::size_t size) {
  if (size == 0 || size > std::numeric_limits<std::size_t>::max() / 4) {
    throw std::invalid_argument("a block cannot have " + std::to_string(size) + " bytes");
  }
  size = round_up(size);
  if (holes_.empty() || std::get<0>(*holes_.rbegin()) < size) grow(size);
  const auto [room, id, offset] = *holes_.lower_bound({size, 0, 0});
  Arena& arena = arenas_.at(id);
  remove_hole(arena, {id, offset, room});
  if (room > size) add_hole(arena, {id, offset + size, room - size});
  arena.used += size;
  used_ += size;
  return {id, offset, size};
}

void Pool::free(Extent extent) {
  const auto found = arenas_.find(extent.segment);
  if (found == arenas_.end() || extent.size > found->second.used) throw std::logic_error("freeing an unknown block");
  Arena& arena = found->second;
  const auto after = arena.holes.lower_bound(extent.offset);
  Extent left{extent.segment, 0, 0};
  Extent right{extent.segment, arena.segment->size(), 0};
  if (after != arena.holes.begin()) std::tie(left.offset, left.size) = *std::prev(after);
  if (after != arena.holes.end()) std::tie(right.offset, right.size) = *after;
  if (left.offset + left.size > extent.offset || extent.offset + extent.size > right.offset) {
    throw std::logic_error("freeing a block twice");
  }

  arena.used -= extent.size;
  used_ -= extent.size;
  if (arena.closed) {
    if (arena.used == 0) remove(found);
    return;
  }
  if (arena.used == 0) arena.emptied = std::chrono::steady_clock::now();
  if (right.size != 0 && extent.offset + extent.size == right.offset) {
    remove_hole(arena, right);
    extent.size += right.size;
  }
  if (left.size != 0 && left.offset + left.size == extent.offset) {
    remove_hole(arena, left);
    extent = {extent.segment, left.offset, left.size + extent.size};
  }
  add_hole(arena, extent);
}

void Pool::abandon(Extent extent) {
  if (const auto found = arenas_.find(extent.segment); found != arenas_.end()) close(found);
  free(extent);
}

void Pool::trim(TimePoint empty_since) {
  for (auto next = arenas_.begin(); next != arenas_.end();) {
    const auto arena = next++;
    if (arena->second.used == 0 && arena->second.emptied <= empty_since) remove(arena);
  }
}

std::optional<Pool::TimePoint> Pool::oldest_empty() const {
  std::optional<TimePoint> oldest;
  for (const auto& [id, arena] : arenas_) {
    if (arena.used == 0) oldest = std::min(oldest.value_or(TimePoint::max()), arena.emptied);
  }
  return oldest;
}

std::vector<SegmentId> Pool::take_removed() { return std::exchange(removed_, {}); }

std::shared_ptr<const Segment> Pool::segment_at(const std::byte* address) const {
  for (const auto& [id, arena] : arenas_) {
    const auto bytes = arena.segment->bytes();
    if (!std::less()(address, bytes.data()) && std::less()(address, bytes.data() + bytes.size())) return arena.segment;
  }
  return nullptr;
}

void Pool::grow(std::size_t size) {
  trim();  // The empty segments are too small for this request, or it would not need a new one.
  const std::size_t blocks = std::max<std::size_t>(1, std::max(capacity_ / growth_divisor, smallest_segment) / size);
  std::shared_ptr<const Segment> segment;
  try {
    segment = std::make_shared<Segment>(Segment::create(round_up(blocks * size, segment_step)));
  } catch (const std::system_error& error) {
    if (blocks == 1 || !is_exhaustion(error)) throw;
    segment = std::make_shared<Segment>(Segment::create(round_up(size, segment_step)));
  }
  const SegmentId id = next_id_++;
  capacity_ += segment->size();
  Arena& arena = arenas_[id];
  arena.segment = std::move(segment);
  add_hole(arena, {id, 0, arena.segment->size()});
}

void Pool::add_hole(Arena& arena, Extent hole) {
  arena.holes.emplace(hole.offset, hole.size);
  holes_.emplace(hole.size, hole.segment, hole.offset);
}

void Pool::remove_hole(Arena& arena, Extent hole) {
  arena.holes.erase(hole.offset);
  holes_.erase({hole.size, hole.segment, hole.offset});
}

void Pool::close(Arenas::iterator arena) {
  for (const auto& [offset, size] : std::exchange(arena->second.holes, {})) holes_.erase({size, arena->first, offset});
  arena->second.closed = true;
}

void Pool::remove(Arenas::iterator arena) {
  close(arena);
  capacity_ -= arena->second.segment->size();
  removed_.push_back(arena->first);
  arenas_.erase(arena);
}

}  // namespace spawnloader::shm
