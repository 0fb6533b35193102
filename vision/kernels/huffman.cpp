// Builds the tables for reading a scan, and keeps track of its restart intervals.
#include "vision/kernels/huffman.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {
namespace {

constexpr unsigned index_count = 1U << HuffmanTable::index_bits;
// A damaged unit is noticed only after it has been read. It has up to 10 blocks of 64 coefficients of 31 bits.
constexpr std::size_t most_overrun = 10 * 64 * 4 + 16;
// A scan may use four DC and four AC tables.
constexpr std::size_t tables_kept = 8;

/// The coefficient that starts `used` bits into the index. The index must hold its code and the sign of its value.
HuffmanTable::Coefficient coefficient_at(const HuffmanTable& table, unsigned index, int used, int steps) {
  constexpr HuffmanTable::Coefficient unknown{0, HuffmanTable::long_code, 0};
  const HuffmanTable::Code code = table.short_codes[(index << used) % index_count];
  const int size = code.symbol % 16;
  const int run = code.symbol / 16;
  const int spare = HuffmanTable::index_bits - used - code.length;
  if (code.length == 0 || spare < std::min(size, 1)) return unknown;
  const auto bits = static_cast<std::uint8_t>(used + code.length + size);
  if (size == 0 && run != 15) return {bits, HuffmanTable::end_of_block, 0};
  // A value whose first bit is 0 is negative, and counts up from 1 - 2^size.
  const bool is_negative = size != 0 && (index >> (spare - 1)) % 2 == 0;
  const unsigned offset = (is_negative ? 1 - (1U << size) : 0) - (index >> spare << size);
  return {bits, static_cast<std::uint8_t>(steps + run + 1), static_cast<std::uint16_t>(offset)};
}

HuffmanTable::Pair pair_at(const HuffmanTable& table, unsigned index) {
  const auto first = coefficient_at(table, index, 0, 0);
  if (first.step >= HuffmanTable::end_of_block || first.bits >= HuffmanTable::index_bits) return {first, first};
  const auto second = coefficient_at(table, index, first.bits, first.step);
  return {first, second.step < HuffmanTable::end_of_block ? second : first};
}

}  // namespace

HuffmanTable::HuffmanTable(const Definition& given, bool for_ac) : definition(given) {
  auto place = short_codes.begin();
  std::size_t number = 0;
  for (std::uint8_t length = 1; length <= index_bits; ++length) {
    for (int i = 0; i < given.counts[length - 1U]; ++i) {
      place = std::fill_n(place, index_count >> length, Code{length, given.symbols[number++]});
    }
  }
  if (!for_ac) return;
  pairs.resize(index_count);
  for (unsigned index = 0; index < index_count; ++index) pairs[index] = pair_at(*this, index);
}

HuffmanTable::Code HuffmanTable::find_long(std::uint64_t bits) const noexcept {
  std::uint64_t first = 0;  // The lowest code of this length.
  std::size_t number = 0;
  for (std::uint8_t length = 1; length <= longest; ++length) {
    const std::uint64_t count = definition.counts[length - 1U];
    const std::uint64_t rank = (bits >> (64 - length)) - first;
    if (rank < count) return {length, definition.symbols[number + rank]};
    number += count;
    first = (first + count) * 2;
  }
  return {};
}

const HuffmanTable& HuffmanCache::get(const HuffmanTable::Definition& definition, bool for_ac) {
  const auto found = std::ranges::find_if(tables_, [&](const HuffmanTable& table) {
    return table.pairs.empty() != for_ac && table.definition == definition;
  });
  if (found != tables_.end()) {
    tables_.splice(tables_.begin(), tables_, found);
  } else {
    if (tables_.size() == tables_kept) tables_.pop_back();
    tables_.emplace_front(definition, for_ac);
  }
  return tables_.front();
}

ScanReader::ScanReader(std::span<const std::uint8_t> data, unsigned restart_interval)
    : data_(std::make_unique_for_overwrite<std::uint8_t[]>(data.size() + most_overrun)),
      restart_interval_(restart_interval) {
  std::uint8_t* to = data_.get();
  while (data.size() >= 2) {
    const auto* const found = static_cast<const std::uint8_t*>(std::memchr(data.data(), 0xFF, data.size() - 1));
    if (found == nullptr) break;
    const std::uint8_t marker = found[1];
    to = std::copy(data.data(), marker == 0 ? found + 1 : found, to);  // A zero only says that the 0xFF is data.
    data = data.subspan(static_cast<std::size_t>(found + 2 - data.data()));
    if (marker == 0) continue;
    ends_.push_back(to);
    if (marker / 8 != 0xD0 / 8) break;  // It is no restart marker.
  }
  std::fill_n(to, most_overrun, std::uint8_t{0});
}

bool ScanReader::start_interval() {
  if (intervals_started_ == ends_.size()) return false;
  reader_ = {intervals_started_ == 0 ? data_.get() : ends_[intervals_started_ - 1]};
  ++intervals_started_;
  units_left_ = restart_interval_ != 0 ? restart_interval_ : std::numeric_limits<unsigned>::max();
  last_dc_ = {};
  return true;
}

bool ScanReader::read_unit(std::int16_t (*const* blocks)[64]) {
  if (units_left_ == 0 && !start_interval()) return false;
  --units_left_;
  const auto read_block = blocks != nullptr ? kernels().read_block : kernels().skip_block;
  for (const Block& block : blocks_) {
    std::int16_t* const out = blocks != nullptr ? **blocks++ : nullptr;
    if (!read_block(reader_, *block.dc, *block.ac, last_dc_[block.component], out)) return false;
  }
  return reader_.next - reader_.count / 8 <= ends_[intervals_started_ - 1];
}

}  // namespace spawnloader::vision
