// Reads one block of a baseline JPEG file. It uses no vectors, but the AVX2 path comes with quicker shifts.
// path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

// Where each coefficient of the scan belongs in its block.
constexpr std::array<std::uint8_t, 64> zigzag{0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                              12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                              35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                              58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

/// Leaves at least 56 bits. A coefficient takes at most 31, so the next index is there before the next refill.
HWY_INLINE void refill(BitReader& reader) {
  std::uint64_t word = 0;
  std::memcpy(&word, reader.next, sizeof word);
#ifdef _MSC_VER
  reader.bits |= _byteswap_uint64(word) >> reader.count;
#else
  reader.bits |= __builtin_bswap64(word) >> reader.count;
#endif
  reader.next += (reader.count ^ 63U) / 8;
  reader.count |= 56U;
}

HWY_INLINE void drop(BitReader& reader, unsigned count) {
  reader.bits <<= count;
  reader.count -= count;
}

/// Takes a code and the value of `size` bits after it.
HWY_INLINE std::uint16_t take_value(BitReader& reader, unsigned length, unsigned size) {
  const std::uint64_t rest = reader.bits << length;
  drop(reader, length + size);
  const std::uint64_t if_negative = (rest >> 63U) - 1;
  return static_cast<std::uint16_t>((rest >> 1U >> (63 - size)) + (if_negative & (1 - (std::uint64_t{1} << size))));
}

HWY_INLINE std::int16_t value_of(const BitReader& reader, const HuffmanTable::Coefficient& coefficient) {
  return static_cast<std::int16_t>((reader.bits >> ((0U - coefficient.bits) % 64)) + coefficient.offset);
}

/// Reads one coefficient, whatever its code. Returns its place in the scan's order: 63 at the end, more for damage.
template <bool Keeps>
HWY_INLINE std::size_t read_singly(BitReader& reader, const HuffmanTable& table, std::size_t last, std::int16_t* out) {
  const HuffmanTable::Code code = table.find(reader.bits);
  if (code.length == 0) return 64;
  const std::uint16_t value = take_value(reader, code.length, code.symbol % 16U);
  if (code.symbol % 16 == 0 && code.symbol != 0xF0) return 63;
  const std::size_t place = last + code.symbol / 16U + 1;
  if (Keeps && place < 64) out[zigzag[place]] = static_cast<std::int16_t>(value);
  return place;
}

template <bool Keeps>
bool read_block(BitReader& place, const HuffmanTable& dc, const HuffmanTable& ac, std::uint16_t& last_dc,
                std::int16_t* out) {
  BitReader reader = place;  // As a copy, it stays in registers.
  refill(reader);
  const HuffmanTable::Code code = dc.find(reader.bits);
  if (code.length == 0) return false;
  last_dc = static_cast<std::uint16_t>(last_dc + take_value(reader, code.length, code.symbol % 16U));
  if constexpr (Keeps) out[0] = static_cast<std::int16_t>(last_dc);
  const HuffmanTable::Pair* const pairs = ac.pairs.data();
  std::size_t last = 0;
  for (;;) {
    const auto& [first, second] = pairs[reader.bits >> (64 - HuffmanTable::index_bits)];
    refill(reader);
    if (HWY_LIKELY(last + second.step < 63)) {
      const unsigned bits = second.bits;
      const std::size_t next = last + second.step;
      if constexpr (Keeps) {
        out[zigzag[last + first.step]] = value_of(reader, first);
        out[zigzag[next]] = value_of(reader, second);
      }
      drop(reader, bits);
      last = next;
    } else if (first.step == HuffmanTable::end_of_block) {
      drop(reader, first.bits);
      break;
    } else {
      last = read_singly<Keeps>(reader, ac, last, out);
      if (last >= 63) break;
    }
  }
  place = reader;
  return last < 64;
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
