// Predicts the block sizes of the next batch, so that its leases can be sent with its task.
#pragma once

#include <cstddef>
#include <vector>

namespace spawnloader::workers {

/// Estimates the blocks that the next batch needs from those that recent batches needed.
///
/// Each leaf gets a block of its own. If a batch shared one block, a leaf that the user keeps would leave a gap too
/// small for the next batch.
class SizeEstimator {
 public:
  void learn(std::vector<std::size_t> sizes);
  /// Returns sizes in descending order. The n-th is the maximum, over recent batches, of their n-th largest block.
  const std::vector<std::size_t>& sizes() const noexcept { return guess_; }

 private:
  std::vector<std::size_t> guess_;
  std::vector<std::size_t> recent_;
  std::size_t count_ = 0;
};

}  // namespace spawnloader::workers
