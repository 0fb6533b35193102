// Declares the indices and seeds of one epoch's batches.
#pragma once

#include <optional>

#include "spawnloader/loader.hpp"
#include "workers/native/native_dataset.hpp"

namespace spawnloader {

/// The batches of one epoch, for one rank.
class Epoch {
 public:
  Epoch() = default;
  Epoch(const Options& options, std::int64_t dataset_size, std::uint64_t epoch);

  std::size_t size() const noexcept { return (indices_.size() + batch_size_ - 1) / batch_size_; }
  std::optional<workers::native::BatchRequest> next();

 private:
  std::vector<std::int64_t> indices_;
  std::size_t batch_size_ = 1;
  std::uint64_t seed_ = 0;
  std::size_t number_ = 0;
};

}  // namespace spawnloader
