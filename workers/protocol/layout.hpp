// Describes the payload of a batch: its leaves (the arrays in it), where each lies, and the structure around them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace spawnloader::workers {

/// Leaves up to this size travel in the message, so that keeping one pins no shared memory.
inline constexpr std::size_t largest_inline_leaf = 8192;
inline constexpr std::size_t max_dimensions = 64;

/// The kind of an array's items. The values are DLPack's type codes.
enum class Kind : std::uint8_t { integer, unsigned_integer, floating, opaque, bfloat, complex, boolean, count };

struct Format {
  Kind kind = Kind::opaque;
  std::size_t item_size = 1;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< Strides count items, not bytes.
  static auto fields(auto& self) { return std::tie(self.kind, self.item_size, self.shape, self.strides); }

  static Format contiguous(Kind kind, std::size_t item_size, std::vector<std::int64_t> shape);
  /// Returns the bytes from the first item to the end of the last. Like bytes(), it throws shm::Corruption for an
  /// invalid format.
  std::size_t span() const;
  /// Returns the number of items times their size.
  std::size_t bytes() const;
};

/// Returns the contiguous format of `count` arrays like `row`, stacked along a new first axis.
Format stacked(const Format& row, std::int64_t count);

struct Layout {
  struct Leaf {
    std::size_t region = 0;  ///< The delivered blocks are numbered first, then the inline regions.
    std::size_t offset = 0;
    Format format;
    static auto fields(auto& self) { return std::tie(self.region, self.offset, self.format); }
  };

  std::string_view structure;
  std::vector<std::string_view> inline_regions;
  std::vector<Leaf> leaves;
  static auto fields(auto& self) { return std::tie(self.structure, self.inline_regions, self.leaves); }
};

std::string encode(const Layout& layout);
/// Checks that every leaf lies within its region, and throws shm::Corruption. The result points into the payload.
Layout decode_layout(std::string_view payload, const std::vector<std::size_t>& block_sizes);

/// An array that keeps its memory alive.
struct Array {
  std::shared_ptr<std::byte> data;
  Format format;
};

/// Allocates private memory with the same alignment as a block.
std::shared_ptr<std::byte> allocate_private(std::size_t size);

}  // namespace spawnloader::workers
