// Declares a cache of byte strings that several processes fill and read at once, without a lock.
//
// An index segment holds the counters, the names of the data segments and two hash tables. Only the process that
// created it adds and removes data segments. Any process claims space by advancing a segment's counter, writes its
// entry there, and only then links it into the index. So a process that dies while it stores leaves some unused space,
// and never half an entry. An entry is never changed or replaced, and space is never used twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "shm/segment.hpp"

namespace spawnloader::shm {

/// One process's view of a cache. It serves one thread at a time. Failures to map are thrown as std::system_error by
/// `create`, `open` and `grow`. For the other members, a segment that cannot be mapped is one without entries or room.
class Cache {
 public:
  using Bytes = std::span<const std::byte>;

  struct Key {
    std::uint64_t low = 0;
    std::uint64_t high = 0;

    bool operator==(const Key&) const = default;
  };

  struct Entry {
    std::shared_ptr<const Segment> segment;  ///< It keeps the spans valid.
    Bytes note;
    Bytes data;
  };

  /// How a file was used when it was first seen, compared with now.
  enum class Sighting { first, same_use, other_use };

  struct Counters {
    std::uint64_t capacity = 0;       ///< The size of the data segments.
    std::uint64_t used = 0;           ///< What entries take of them.
    std::uint64_t room = 0;           ///< What new entries can still take.
    std::uint64_t offered = 0;        ///< The total size of all entries that `admits` would have let in, given room.
    std::uint64_t offered_again = 0;  ///< The part of that for files that had been seen before.
    std::uint64_t largest = 0;        ///< The largest of those entries.
    std::uint64_t needed = 0;         ///< The total of what `note_need` was told.
  };

  /// The entries of files that are seen for the first time take at most this much, since they may never be read again.
  static constexpr std::uint64_t first_sight_limit = std::uint64_t{416} << 20U;
  static constexpr std::size_t largest_segment = std::size_t{1} << 30U;

  /// Creates an index that suits this many bytes of entries, and no data segment.
  static Cache create(std::uint64_t budget);
  static Cache open(const std::string& name, std::size_t size);

  const Segment& index() const noexcept { return index_; }

  /// Hashes a content and its context to 128 bits. Each cache has a random seed of its own.
  Key key(Bytes content, Bytes context) const noexcept;
  std::optional<Entry> find(Key key);

  /// Remembers the first use of a file. The answer may be wrong, so it must only guide what is stored.
  Sighting see(Key file, Bytes use) noexcept;
  /// Adds to `needed`, once for each file that has been seen and each value of `is_derived`.
  void note_need(Key file, bool is_derived, std::uint64_t size) noexcept;
  /// Whether an entry of this size is likely to be stored now. It counts as an offer.
  bool admits(std::uint64_t size, bool is_first_sight) noexcept;
  /// Returns false if there is no room.
  bool store(Key key, Bytes note, Bytes data, bool is_first_sight);

  /// Unmaps the segments that the creator has removed. Each goes once no `Entry` refers to it.
  void forget_removed() noexcept;
  Counters counters() const noexcept;
  bool is_closed() const noexcept;

  /// The rest is for the creator. This returns false if the cache can have no more segments.
  bool grow(std::size_t size);
  /// Removes the newest segment, and returns its size, or 0 if there is none.
  std::size_t shrink() noexcept;
  /// Removes the newest segments while they are empty.
  void trim() noexcept;
  /// Removes all segments, for good.
  void close() noexcept;

 private:
  struct Header;
  struct Slot;

  explicit Cache(Segment index);

  Header& header() const noexcept;
  std::span<Slot> entry_slots() const noexcept;
  std::span<Slot> file_slots() const noexcept;
  std::size_t segment_count() const noexcept;
  std::size_t first_open_segment() const noexcept;
  std::shared_ptr<const Segment> mapped(std::size_t number);
  std::optional<Entry> entry_at(std::uint64_t link, Key key);
  Slot* slot_of(Key file) const noexcept;
  bool link(Key key, std::size_t number, std::uint64_t offset) noexcept;

  Segment index_;
  std::map<std::size_t, std::shared_ptr<const Segment>> segments_;
  std::uint64_t removals_seen_ = 0;
};

}  // namespace spawnloader::shm
