// Reads the coefficients of a baseline JPEG file. This is most of the work of decoding a photograph, and unlike the
// rest it cannot be left out above or beside a crop, so it replaces libjpeg's reader, which takes a symbol at a time.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

namespace spawnloader::vision {

/// A Huffman code, with tables that are indexed by the next bits of the scan.
struct HuffmanTable {
  static constexpr int longest = 16;
  static constexpr int index_bits = 11;

  /// As in the file: how many codes have each length from 1, and their symbols.
  struct Definition {
    std::array<std::uint8_t, longest> counts{};
    std::array<std::uint8_t, 256> symbols{};

    bool operator==(const Definition&) const = default;
  };

  /// A symbol is a run of zeros in its high half, and the number of bits of the value that follows in its low half.
  struct Code {
    std::uint8_t length = 0;  ///< 0 if there is none.
    std::uint8_t symbol = 0;
  };

  /// An AC coefficient. Its value is `offset` plus the next `bits` bits as a number, modulo 2^16.
  struct Coefficient {
    std::uint8_t bits = 0;
    std::uint8_t step = 0;  ///< How far it lies after the last one that was read, or one of the two marks.
    std::uint16_t offset = 0;
  };
  static constexpr std::uint8_t end_of_block = 64;
  static constexpr std::uint8_t long_code = 128;

  /// Both count their bits and steps from the same place. If the index holds only one, the second repeats it.
  struct Pair {
    Coefficient first, second;
  };

  /// The definition must be one that libjpeg has accepted. Only a table for AC coefficients gets `pairs`.
  HuffmanTable(const Definition& given, bool for_ac);

  /// The code at the top of `bits`.
  Code find(std::uint64_t bits) const noexcept {
    const Code code = short_codes[bits >> (64 - index_bits)];
    return code.length != 0 ? code : find_long(bits);
  }
  Code find_long(std::uint64_t bits) const noexcept;

  Definition definition;
  std::array<Code, 1U << index_bits> short_codes{};
  std::vector<Pair> pairs;
};

/// Keeps the latest tables, since most files have the ones that the standard suggests.
class HuffmanCache {
 public:
  /// The result lasts until the tables of another scan are asked for.
  const HuffmanTable& get(const HuffmanTable::Definition& definition, bool for_ac);

 private:
  std::list<HuffmanTable> tables_;  // The one used last is first.
};

/// A place in coded data that has no stuffed bytes.
struct BitReader {
  const std::uint8_t* next = nullptr;
  std::uint64_t bits = 0;  ///< The top `count` are the ones before `next`.
  unsigned count = 0;
};

/// Reads the blocks of one scan in order.
class ScanReader {
 public:
  /// `data` starts with the coded data and has its restart markers in order. `check_markers` makes sure of that.
  ScanReader(std::span<const std::uint8_t> data, unsigned restart_interval);

  /// Call it for each block of a unit (an MCU), in order. `component` is below 4.
  void add_block(int component, const HuffmanTable& dc, const HuffmanTable& ac) {
    blocks_.push_back({static_cast<std::size_t>(component), &dc, &ac});
  }

  /// Reads a unit into zeroed blocks of 64, or passes over it if `blocks` is null. Returns false for damaged data.
  bool read_unit(std::int16_t (*const* blocks)[64]);

 private:
  struct Block {
    std::size_t component;
    const HuffmanTable* dc;
    const HuffmanTable* ac;
  };

  bool start_interval();

  std::vector<Block> blocks_;
  std::unique_ptr<std::uint8_t[]> data_;
  std::vector<const std::uint8_t*> ends_;  // Of each restart interval.
  std::size_t intervals_started_ = 0;
  unsigned restart_interval_;
  unsigned units_left_ = 0;
  std::array<std::uint16_t, 4> last_dc_{};
  BitReader reader_;
};

}  // namespace spawnloader::vision
