#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

// The payload of a batch: its leaves, the memory that they lie in, and a description of the structure around them.
namespace spawnloader::workers {

/// Leaves up to this size travel in the message, so that keeping one pins no shared memory.
inline constexpr std::size_t largest_inline_leaf = 8192;
inline constexpr std::size_t max_dimensions = 64;

/// The codes are DLPack's.
enum class Kind : std::uint8_t { integer, unsigned_integer, floating, opaque, bfloat, complex, boolean, count };

struct Format {
  Kind kind = Kind::opaque;
  std::size_t item_size = 1;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< In items.
  static auto fields(auto& self) { return std::tie(self.kind, self.item_size, self.shape, self.strides); }

  static Format contiguous(Kind kind, std::size_t item_size, std::vector<std::int64_t> shape);
  /// From the first item to the end of the last. This and bytes() throw shm::Corruption if the format is impossible.
  std::size_t span() const;
  /// Of all the items.
  std::size_t bytes() const;
};

/// Contiguous, for that many arrays like this one.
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

/// An array and a share in the memory that it lies in.
struct Array {
  std::shared_ptr<std::byte> data;
  Format format;
};

/// Private memory, aligned as a block is.
std::shared_ptr<std::byte> allocate_private(std::size_t size);

}  // namespace spawnloader::workers
