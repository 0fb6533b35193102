#pragma once

#include <cstddef>
#include <vector>

namespace spawnloader::workers {

/// Guesses the blocks that the next batch needs from those that recent batches needed.
///
/// Each leaf gets a block of its own. With one block for a batch, a kept leaf would leave a hole too small for the
/// next batch, every time.
class SizeEstimator {
 public:
  void learn(std::vector<std::size_t> sizes);
  /// Largest first: for each rank, the largest size seen at that rank lately.
  const std::vector<std::size_t>& sizes() const noexcept { return guess_; }

 private:
  std::vector<std::size_t> guess_;
  std::vector<std::size_t> recent_;
  std::size_t count_ = 0;
};

}  // namespace spawnloader::workers
