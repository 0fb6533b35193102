// Encodes and validates batch layouts, with size arithmetic that cannot overflow.
#include "workers/protocol/layout.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <new>

#include "shm/pool.hpp"
#include "workers/protocol/wire.hpp"

namespace spawnloader::workers {
namespace {

constexpr std::size_t largest_item = 16;
// This limit is small enough that no sum over the dimensions can overflow.
constexpr std::size_t largest_size = std::numeric_limits<std::int64_t>::max() / (2 * max_dimensions);

std::size_t times(std::size_t size, std::int64_t factor) {
  const auto other = static_cast<std::size_t>(factor);
  if (factor < 0 || (size != 0 && other > largest_size / size)) throw shm::Corruption("an array's size is impossible");
  return size * other;
}

}  // namespace

Format Format::contiguous(Kind kind, std::size_t item_size, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::size_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride = times(stride, std::max<std::int64_t>(shape[axis], 1));
  }
  return {kind, item_size, std::move(shape), std::move(strides)};
}

std::size_t Format::bytes() const {
  if (shape.size() != strides.size() || shape.size() > max_dimensions) {
    throw shm::Corruption("an array may have at most " + std::to_string(max_dimensions) + " dimensions");
  }
  if (!std::has_single_bit(item_size) || item_size > largest_item)
    throw shm::Corruption("an item's size is impossible");
  std::size_t size = item_size;
  for (const std::int64_t length : shape) size = times(size, length);
  return size;
}

std::size_t Format::span() const {
  if (bytes() == 0) return 0;
  std::size_t size = item_size;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    size += times(times(item_size, shape[axis] - 1), strides[axis]);
  return size;
}

Format stacked(const Format& row, std::int64_t count) {
  std::vector<std::int64_t> shape(row.shape.size() + 1, count);
  std::ranges::copy(row.shape, shape.begin() + 1);
  return Format::contiguous(row.kind, row.item_size, std::move(shape));
}

std::shared_ptr<std::byte> allocate_private(std::size_t size) {
  constexpr std::align_val_t alignment{shm::block_alignment};
  return {static_cast<std::byte*>(::operator new(std::max<std::size_t>(size, 1), alignment)),
          [](std::byte* data) { ::operator delete(data, std::align_val_t{shm::block_alignment}); }};
}

std::string encode(const Layout& layout) {
  std::size_t size = layout.structure.size() + (layout.leaves.size() + 1) * 128;
  for (const std::string_view region : layout.inline_regions) size += region.size();
  std::string payload;
  payload.reserve(size);
  wire::Writer(payload).put(layout);
  return payload;
}

Layout decode_layout(std::string_view payload, const std::vector<std::size_t>& block_sizes) {
  auto layout = wire::decode<Layout>(payload);
  const std::size_t blocks = block_sizes.size();
  for (const Layout::Leaf& leaf : layout.leaves) {
    if (leaf.region >= blocks + layout.inline_regions.size()) throw shm::Corruption("a leaf lies in no region");
    const std::size_t size =
        leaf.region < blocks ? block_sizes[leaf.region] : layout.inline_regions[leaf.region - blocks].size();
    const std::size_t span = leaf.format.span();
    if (leaf.offset > size || span > size - leaf.offset) throw shm::Corruption("a leaf reaches outside its region");
  }
  return layout;
}

}  // namespace spawnloader::workers
