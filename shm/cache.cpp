// Lays out the cache's index and entries. Everything that is read from them is checked before it is used as a place.
#include "shm/cache.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <random>
#include <stdexcept>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace spawnloader::shm {
namespace {

using Counter = std::atomic<std::uint64_t>;
static_assert(Counter::is_always_lock_free);

constexpr std::uint64_t layout_version = 0x73'6C'63'61'63'68'65'01;
// Numbers are not used again, so that a link to a removed segment cannot lead into another.
constexpr std::size_t most_segments = 2048;
// New entries go to the newest few segments. The older ones are as good as full.
constexpr std::size_t open_segments = 16;
constexpr std::size_t most_probes = 48;
constexpr std::size_t files_per_entry_slot = 4;
constexpr std::uint64_t entry_alignment = 64;

// A link is 0 for none, or the low bits of the key's high half, then a segment's number and an entry's place in it.
constexpr unsigned place_bits = 24;
constexpr unsigned tag_shift = place_bits + 11;
static_assert(most_segments == 1U << (tag_shift - place_bits) && Cache::largest_segment == entry_alignment
                                                                                               << place_bits);

std::uint64_t tag_of(Cache::Key key) { return (key.high | 1U) << tag_shift; }
std::size_t segment_of(std::uint64_t link) { return (link >> place_bits) % most_segments; }

// A file's slot is 0 for none, or 32 bits of its key, 30 of its first use, and one for each need that was counted.
constexpr std::uint64_t file_mask = 0xFFFF'FFFF'0000'0000;
constexpr std::uint64_t use_mask = 0xFFFF'FFFC;

std::uint64_t file_tag_of(Cache::Key key) { return (key.high << 32U) | (std::uint64_t{1} << 32U); }

struct EntryStart {
  Cache::Key key;
  std::uint64_t note_size;
  std::uint64_t data_size;
};

std::uint64_t aligned(std::uint64_t size) { return (size + entry_alignment - 1) / entry_alignment * entry_alignment; }
std::uint64_t data_offset(std::uint64_t note_size) { return aligned(sizeof(EntryStart) + note_size); }

struct SegmentRecord {
  Counter size;  // It is 0 before the name has been written, and after the segment's removal.
  Counter used;
  std::array<char, 112> name;

  std::uint64_t room() const noexcept {
    const std::uint64_t all = size;
    return all - std::min<std::uint64_t>(all, used);
  }
};

}  // namespace

struct Cache::Slot {
  Counter value;
};

struct Cache::Header {
  std::uint64_t version;
  std::uint64_t seed;
  Counter is_closed, segments, removals, entries, first_sight_bytes, offered, offered_again, largest, needed;
  std::array<SegmentRecord, most_segments> records;
};

Cache::Cache(Segment index) : index_(std::move(index)) {}

Cache Cache::create(std::uint64_t budget) {
  constexpr std::uint64_t bytes_per_slot = 32 << 10;
  const std::size_t slots = std::bit_ceil(std::clamp<std::uint64_t>(budget / bytes_per_slot, 1U << 16U, 1U << 20U));
  Cache cache(Segment::create(sizeof(Header) + slots * (1 + files_per_entry_slot) * sizeof(Slot)));
  std::random_device random;
  cache.header().seed = (std::uint64_t{random()} << 32U) | random();
  cache.header().version = layout_version;
  return cache;
}

Cache Cache::open(const std::string& name, std::size_t size) {
  if (size < sizeof(Header) + most_probes * (1 + files_per_entry_slot) * sizeof(Slot)) {
    throw std::invalid_argument("the segment is too small for a cache's index");
  }
  Cache cache(Segment::open(name, size));
  if (cache.header().version != layout_version) throw std::invalid_argument("the segment is not a cache's index");
  return cache;
}

Cache::Header& Cache::header() const noexcept { return *reinterpret_cast<Header*>(index_.bytes().data()); }

std::span<Cache::Slot> Cache::entry_slots() const noexcept {
  const std::size_t count =
      std::bit_floor((index_.size() - sizeof(Header)) / sizeof(Slot) / (1 + files_per_entry_slot));
  return {reinterpret_cast<Slot*>(&header() + 1), count};
}

std::span<Cache::Slot> Cache::file_slots() const noexcept {
  const std::span entries = entry_slots();
  return {entries.data() + entries.size(), entries.size() * files_per_entry_slot};
}

std::size_t Cache::segment_count() const noexcept { return std::min<std::size_t>(header().segments, most_segments); }

std::size_t Cache::first_open_segment() const noexcept {
  const std::size_t count = segment_count();
  return count - std::min(count, open_segments);
}

std::shared_ptr<const Segment> Cache::mapped(std::size_t number) {
  const SegmentRecord& record = header().records[number];
  const std::size_t size = record.size;
  if (size == 0 || size > largest_segment) return nullptr;
  if (const auto found = segments_.find(number); found != segments_.end()) return found->second;
  try {
    const std::string name(record.name.begin(), std::ranges::find(record.name, '\0'));
    return segments_[number] = std::make_shared<const Segment>(Segment::open(name, size));
  } catch (const std::system_error&) {
    return nullptr;
  }
}

Cache::Key Cache::key(Bytes content, Bytes context) const noexcept {
  const auto hash = [this](Bytes bytes) { return XXH3_128bits_withSeed(bytes.data(), bytes.size(), header().seed); };
  const std::array parts{hash(content), hash(context)};
  const XXH128_hash_t both = hash(std::as_bytes(std::span(parts)));
  return {both.low64, both.high64};
}

std::optional<Cache::Entry> Cache::entry_at(std::uint64_t link, Key key) {
  std::shared_ptr<const Segment> segment = mapped(segment_of(link));
  const std::uint64_t offset = link % (1U << place_bits) * entry_alignment;
  if (!segment || offset + sizeof(EntryStart) > segment->size()) return std::nullopt;
  const Bytes rest = segment->bytes().subspan(offset);
  EntryStart start{};
  std::memcpy(&start, rest.data(), sizeof start);
  const bool fits = std::max(start.note_size, start.data_size) <= rest.size() &&
                    data_offset(start.note_size) + start.data_size <= rest.size();
  if (start.key != key || !fits) return std::nullopt;
  return Entry{std::move(segment), rest.subspan(sizeof start, start.note_size),
               rest.subspan(data_offset(start.note_size), start.data_size)};
}

std::optional<Cache::Entry> Cache::find(Key key) {
  const std::span slots = entry_slots();
  for (std::size_t probe = 0; probe < most_probes; ++probe) {
    const std::uint64_t link = slots[(key.low + probe) & (slots.size() - 1)].value;
    if (link == 0) break;
    if (link >> tag_shift != tag_of(key) >> tag_shift) continue;
    if (auto entry = entry_at(link, key)) return entry;
  }
  return std::nullopt;
}

Cache::Slot* Cache::slot_of(Key file) const noexcept {
  const std::span slots = file_slots();
  for (std::size_t probe = 0; probe < most_probes; ++probe) {
    Slot& slot = slots[(file.low + probe) & (slots.size() - 1)];
    const std::uint64_t value = slot.value;
    if (value == 0 || (value & file_mask) == file_tag_of(file)) return &slot;
  }
  return nullptr;
}

Cache::Sighting Cache::see(Key file, Bytes use) noexcept {
  Slot* const slot = slot_of(file);
  const std::uint64_t now = file_tag_of(file) | (XXH3_64bits(use.data(), use.size()) & use_mask);
  std::uint64_t before = 0;
  if (slot == nullptr || slot->value.compare_exchange_strong(before, now)) return Sighting::first;
  if (((before ^ now) & file_mask) != 0) return Sighting::first;  // Another file has just taken the slot.
  return ((before ^ now) & use_mask) == 0 ? Sighting::same_use : Sighting::other_use;
}

void Cache::note_need(Key file, bool is_derived, std::uint64_t size) noexcept {
  Slot* const slot = slot_of(file);
  const std::uint64_t flag = is_derived ? 2 : 1;
  if (slot == nullptr || (slot->value & file_mask) != file_tag_of(file)) return;
  // The file's note is an entry too.
  if ((slot->value.fetch_or(flag) & flag) == 0) header().needed += aligned(size) + 8 * entry_alignment;
}

bool Cache::admits(std::uint64_t size, bool is_first_sight) noexcept {
  Header& shared = header();
  size = aligned(size) + entry_alignment;
  const bool is_index_full = shared.entries > entry_slots().size() / 4 * 3;
  if (is_index_full || size > largest_segment / 2) return false;
  if (is_first_sight && shared.first_sight_bytes + size > first_sight_limit) return false;
  shared.offered += size;
  if (!is_first_sight) shared.offered_again += size;
  if (size > shared.largest) shared.largest = size;
  for (std::size_t number = first_open_segment(); number < segment_count(); ++number) {
    if (shared.records[number].room() >= size) return true;
  }
  return false;
}

bool Cache::link(Key key, std::size_t number, std::uint64_t offset) noexcept {
  const std::uint64_t made = tag_of(key) | (number << place_bits) | (offset / entry_alignment);
  const std::span slots = entry_slots();
  for (std::size_t probe = 0; probe < most_probes; ++probe) {
    Counter& slot = slots[(key.low + probe) & (slots.size() - 1)].value;
    std::uint64_t old = slot;
    const bool is_free = old == 0 || header().records[segment_of(old)].size == 0;
    if (is_free && slot.compare_exchange_strong(old, made)) {
      if (old == 0) ++header().entries;
      return true;
    }
  }
  return false;
}

bool Cache::store(Key key, Bytes note, Bytes data, bool is_first_sight) {
  if (find(key)) return true;
  const std::uint64_t size = data_offset(note.size()) + aligned(data.size());
  for (std::size_t number = first_open_segment(); number < segment_count(); ++number) {
    SegmentRecord& record = header().records[number];
    const std::shared_ptr<const Segment> segment = record.room() >= size ? mapped(number) : nullptr;
    if (!segment) continue;
    std::uint64_t offset = record.used;
    const auto fits = [&] { return offset <= segment->size() && size <= segment->size() - offset; };
    while (fits() && !record.used.compare_exchange_weak(offset, offset + size)) {
    }
    if (!fits()) continue;
    if (is_first_sight) header().first_sight_bytes += size;
    const EntryStart start{key, note.size(), data.size()};
    std::byte* const place = &segment->bytes()[offset];
    std::memcpy(place, &start, sizeof start);
    std::ranges::copy(note, place + sizeof start);
    std::ranges::copy(data, place + data_offset(note.size()));
    return link(key, number, offset);
  }
  return false;
}

void Cache::forget_removed() noexcept {
  const std::uint64_t removals = header().removals;
  if (std::exchange(removals_seen_, removals) == removals) return;
  std::erase_if(segments_, [this](const auto& each) { return header().records[each.first].size == 0; });
}

Cache::Counters Cache::counters() const noexcept {
  const Header& shared = header();
  Counters counters{0, 0, 0, shared.offered, shared.offered_again, shared.largest, shared.needed};
  const std::size_t first_open = first_open_segment();
  for (std::size_t number = 0; number < segment_count(); ++number) {
    const SegmentRecord& record = shared.records[number];
    const std::uint64_t size = record.size;
    const std::uint64_t room = std::min(record.room(), size);
    counters.capacity += size;
    counters.used += size - room;
    if (number >= first_open && room >= counters.largest) counters.room += room;
  }
  return counters;
}

bool Cache::is_closed() const noexcept { return header().is_closed != 0; }

bool Cache::grow(std::size_t size) {
  const std::size_t number = segment_count();
  if (number == most_segments || size > largest_segment || is_closed()) return false;
  auto segment = std::make_shared<const Segment>(Segment::create(size));
  SegmentRecord& record = header().records[number];
  if (segment->name().size() >= record.name.size()) return false;
  std::ranges::copy(segment->name(), record.name.begin());
  segments_[number] = std::move(segment);
  record.size = size;
  header().segments = number + 1;
  return true;
}

std::size_t Cache::shrink() noexcept {
  if (segments_.empty()) return 0;
  const auto newest = segments_.extract(segments_.rbegin()->first);
  header().records[newest.key()].size = 0;
  ++header().removals;
  return newest.mapped()->size();
}

void Cache::trim() noexcept {
  while (!segments_.empty() && header().records[segments_.rbegin()->first].used == 0) shrink();
}

void Cache::close() noexcept {
  header().is_closed = 1;
  while (shrink() != 0) {
  }
}

}  // namespace spawnloader::shm
