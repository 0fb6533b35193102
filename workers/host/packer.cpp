// Groups overlapping leaves, and decides for each group whether it is sent in place, copied or inlined.
#include "workers/host/packer.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <utility>

namespace spawnloader::workers {
namespace {

// Leaves that overlap, and the memory that they cover together.
struct Group {
  const std::byte* begin;
  const std::byte* end;
  std::size_t item_bytes;
  std::vector<std::size_t> members;

  std::size_t size() const noexcept { return static_cast<std::size_t>(end - begin); }
};

std::vector<Group> find_groups(const std::vector<Array>& leaves) {
  std::vector<std::size_t> order(leaves.size());
  for (std::size_t index = 0; index < order.size(); ++index) order[index] = index;
  std::ranges::sort(order, std::less(), [&](std::size_t index) { return leaves[index].data.get(); });
  std::vector<Group> groups;
  for (const std::size_t index : order) {
    const std::byte* const begin = leaves[index].data.get();
    const std::size_t span = leaves[index].format.span();
    if (groups.empty() || !std::less()(begin, groups.back().end)) groups.push_back({begin, begin, 0, {}});
    Group& group = groups.back();
    group.end = std::max(group.end, begin + span, std::less());
    group.item_bytes += leaves[index].format.bytes();
    group.members.push_back(index);
  }
  return groups;
}

class Packing {
 public:
  Packing(Workspace& workspace, std::vector<Array> leaves)
      : workspace_(&workspace), leaves_(std::move(leaves)), places_(leaves_.size()) {
    for (const Group& group : find_groups(leaves_)) place(group);
  }

  Answer finish(Outcome outcome, std::string_view structure) {
    Layout layout{.structure = structure, .inline_regions = inline_};
    for (std::size_t index = 0; index < leaves_.size(); ++index) {
      const Place& place = places_[index];
      const std::size_t region = place.region + (place.is_inline ? leased_.size() : 0);
      layout.leaves.push_back({region, place.offset, std::move(leaves_[index].format)});
    }
    Answer answer{.outcome = outcome, .payload = encode(layout), .delivered = std::move(leased_)};
    leaves_.clear();
    // The worker may still read or write a block that it refers to, so the trainer gets a copy of such a block.
    for (auto& block : answer.delivered) {
      if (Workspace::is_referenced(block)) block = copy(block->bytes);
    }
    return answer;
  }

 private:
  struct Place {
    bool is_inline = false;
    std::size_t region = 0;
    std::size_t offset = 0;
  };

  std::shared_ptr<const LeasedBlock> copy(std::span<const std::byte> bytes) {
    auto block = workspace_->allocate(bytes.size());
    std::memcpy(block->bytes.data(), bytes.data(), bytes.size());
    return block;
  }

  void place(const Group& group) {
    const std::span bytes(group.begin, group.size());
    if (bytes.size() <= largest_inline_leaf) {
      inline_.emplace_back(bytes.empty() ? "" : reinterpret_cast<const char*>(bytes.data()), bytes.size());
      record_places(group, true, inline_.size() - 1, group.begin);
      return;
    }
    auto block = workspace_->find(bytes);
    // Leaves that use less than half of the memory that they span, such as a column of a matrix, are copied item by
    // item.
    if (bytes.size() / 2 > group.item_bytes && (!block || group.item_bytes <= largest_inline_leaf)) {
      for (const std::size_t index : group.members) compact(index);
      return;
    }
    const std::byte* const origin = block ? block->bytes.data() : group.begin;
    if (!block) block = copy(bytes);
    const auto [number, is_new] = numbers_.try_emplace(block.get(), leased_.size());
    if (is_new) leased_.push_back(std::move(block));
    record_places(group, false, number->second, origin);
  }

  void compact(std::size_t index) {
    Array& leaf = leaves_[index];
    Array dense = allocate_leaf(*workspace_, leaf.format);
    gather(leaf.data.get(), leaf.format, dense.data.get());
    leaf = std::move(dense);
    const std::size_t size = leaf.format.bytes();
    place({leaf.data.get(), leaf.data.get() + size, size, {index}});
  }

  void record_places(const Group& group, bool is_inline, std::size_t region, const std::byte* origin) {
    for (const std::size_t index : group.members) {
      places_[index] = {is_inline, region, static_cast<std::size_t>(leaves_[index].data.get() - origin)};
    }
  }

  Workspace* workspace_;
  std::vector<Array> leaves_;
  std::vector<Place> places_;
  std::vector<std::string_view> inline_;
  std::vector<std::shared_ptr<const LeasedBlock>> leased_;
  std::map<const LeasedBlock*, std::size_t> numbers_;
};

}  // namespace

void gather(const std::byte* source, const Format& format, std::byte* target) {
  if (format.bytes() == 0) return;
  // The innermost axes that are already contiguous are copied as one run.
  std::size_t axes = format.shape.size();
  std::int64_t run = 1;
  for (; axes > 0 && (format.strides[axes - 1] == run || format.shape[axes - 1] == 1); --axes)
    run *= format.shape[axes - 1];
  const auto item = static_cast<std::int64_t>(format.item_size);
  std::vector<std::int64_t> position(axes);
  for (std::int64_t offset = 0;; target += run * item) {
    std::memcpy(target, source + offset * item, static_cast<std::size_t>(run * item));
    std::size_t axis = axes;
    for (; axis > 0 && ++position[axis - 1] == format.shape[axis - 1]; --axis) {
      offset -= (std::exchange(position[axis - 1], 0) - 1) * format.strides[axis - 1];
    }
    if (axis == 0) return;
    offset += format.strides[axis - 1];
  }
}

Array allocate_leaf(Workspace& workspace, Format format) {
  format = Format::contiguous(format.kind, format.item_size, std::move(format.shape));
  const std::size_t size = format.bytes();
  if (size <= largest_inline_leaf) return {allocate_private(size), std::move(format)};
  const auto block = workspace.allocate(size);
  return {{block, block->bytes.data()}, std::move(format)};
}

Answer pack(Workspace& workspace, Outcome outcome, std::string_view structure, std::vector<Array> leaves) {
  return Packing(workspace, std::move(leaves)).finish(outcome, structure);
}

}  // namespace spawnloader::workers
