// Declares the allocator that cuts blocks out of shared segments.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "shm/segment.hpp"

namespace spawnloader::shm {

/// Identifies a segment. A pool never reuses an id.
using SegmentId = std::uint64_t;

/// The position and size of a block.
struct Extent {
  SegmentId segment = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Blocks start and end on cache lines, which is also the alignment that torch gives its own tensors.
inline constexpr std::size_t block_alignment = 64;

constexpr std::size_t round_up(std::size_t size, std::size_t step = block_alignment) {
  return (size + step - 1) / step * step;
}

/// A best-fit allocator over segments, which it adds and removes whole. It is for one thread at a time.
///
/// Its bookkeeping is in private memory, where no worker can damage it, and lists only the free ranges. A block may
/// therefore be freed in pieces, each cut at a multiple of block_alignment.
class Pool {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  /// Adds a segment if nothing fits, and throws std::system_error if the system refuses one.
  Extent allocate(std::size_t size);
  void free(Extent extent);
  /// Frees a block that a forked child may still read. Nothing more is allocated from its segment, which is removed
  /// once it is empty.
  void abandon(Extent extent);

  /// Removes the segments that have been empty since that time or before.
  void trim(TimePoint empty_since = TimePoint::max());
  /// Returns the earliest time at which one of the empty segments became empty.
  std::optional<TimePoint> oldest_empty() const;
  /// Returns the segments removed since the last call, which other processes should unmap.
  std::vector<SegmentId> take_removed();

  const std::shared_ptr<const Segment>& segment(SegmentId id) const { return arenas_.at(id).segment; }
  /// Returns the segment that contains the address, or null.
  std::shared_ptr<const Segment> segment_at(const std::byte* address) const;
  std::size_t capacity() const noexcept { return capacity_; }
  std::size_t used() const noexcept { return used_; }

 private:
  struct Arena {
    std::shared_ptr<const Segment> segment;
    std::map<std::size_t, std::size_t> holes;  // Maps each free range's offset to its size.
    std::size_t used = 0;
    bool closed = false;
    TimePoint emptied;
  };
  using Arenas = std::map<SegmentId, Arena>;

  void grow(std::size_t size);
  void add_hole(Arena& arena, Extent hole);
  void remove_hole(Arena& arena, Extent hole);
  void close(Arenas::iterator arena);
  void remove(Arenas::iterator arena);

  Arenas arenas_;
  // All free ranges, sorted by size and then by the segment's age. Requests therefore prefer old segments, and surplus
  // segments become idle.
  std::set<std::tuple<std::size_t, SegmentId, std::size_t>> holes_;
  std::vector<SegmentId> removed_;
  SegmentId next_id_ = 1;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

}  // namespace spawnloader::shm
