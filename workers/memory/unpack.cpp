// Builds a batch's arrays over its delivered blocks.
#include "workers/memory/unpack.hpp"

#include <algorithm>
#include <cstring>

namespace spawnloader::workers {

Unpacked unpack(std::string_view payload, std::vector<Block> blocks) {
  std::vector<std::size_t> sizes(blocks.size());
  std::ranges::transform(blocks, sizes.begin(), [](const Block& block) { return block.bytes().size(); });
  Layout layout = decode_layout(payload, sizes);

  std::vector<std::shared_ptr<std::byte>> regions;
  regions.reserve(blocks.size() + layout.inline_regions.size());
  for (Block& block : blocks) {
    std::byte* const data = block.bytes().data();
    regions.emplace_back(std::make_shared<Block>(std::move(block)), data);
  }
  for (const std::string_view bytes : layout.inline_regions) {
    std::memcpy(regions.emplace_back(allocate_private(bytes.size())).get(), bytes.data(), bytes.size());
  }

  Unpacked unpacked{.structure = layout.structure};
  unpacked.leaves.reserve(layout.leaves.size());
  for (Layout::Leaf& leaf : layout.leaves) {
    const auto& region = regions[leaf.region];
    unpacked.leaves.push_back({{region, region.get() + leaf.offset}, std::move(leaf.format)});
  }
  return unpacked;
}

}  // namespace spawnloader::workers
