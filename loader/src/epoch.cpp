// Shuffles the indices, takes this rank's share and cuts it into batches.
#include "epoch.hpp"

#include <algorithm>
#include <numeric>

namespace spawnloader {

using workers::native::mix;

Epoch::Epoch(const Options& options, std::int64_t dataset_size, std::uint64_t epoch)
    : batch_size_(options.batch_size), seed_(mix(options.seed, epoch)) {
  std::vector<std::int64_t> all;
  if (options.sampler) {
    all = options.sampler(dataset_size, epoch);
  } else {
    all.resize(static_cast<std::size_t>(dataset_size));
    std::iota(all.begin(), all.end(), std::int64_t{0});
  }
  // std::shuffle is avoided because its result differs between standard libraries.
  for (std::size_t left = all.size(); options.shuffle && left > 1; --left) {
    std::swap(all[left - 1], all[mix(~seed_, left) % left]);
  }
  std::size_t count = all.size() / options.world_size;
  if (options.drop_last) {
    count -= count % batch_size_;
  } else if (all.size() % options.world_size != 0) {
    ++count;
  }
  indices_.resize(count);
  for (std::size_t position = 0; position < count; ++position) {
    indices_[position] = all[(position * options.world_size + options.rank) % all.size()];
  }
  batch_size_ = std::clamp<std::size_t>(count, 1, batch_size_);
}

std::optional<workers::native::BatchRequest> Epoch::next() {
  if (number_ == size()) return std::nullopt;
  const auto rest = std::span(indices_).subspan(number_ * batch_size_);
  const auto batch = rest.first(std::min(batch_size_, rest.size()));
  return workers::native::BatchRequest{mix(seed_, number_++), {batch.begin(), batch.end()}};
}

}  // namespace spawnloader
