// Keeps the largest block sizes over a sliding window of batches.
#include "workers/scheduling/size_estimator.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace spawnloader::workers {
namespace {

// An outlier inflates leases for at most twice this many batches.
constexpr std::size_t window = 16;

void cover(std::vector<std::size_t>& bound, const std::vector<std::size_t>& sizes) {
  bound.resize(std::max(bound.size(), sizes.size()));
  std::ranges::transform(sizes, bound, bound.begin(),
                         [](std::size_t size, std::size_t before) { return std::max(size, before); });
}

}  // namespace

void SizeEstimator::learn(std::vector<std::size_t> sizes) {
  std::erase(sizes, 0);
  std::ranges::sort(sizes, std::greater());
  cover(recent_, sizes);
  cover(guess_, sizes);
  if (++count_ % window == 0) guess_ = std::exchange(recent_, {});
}

}  // namespace spawnloader::workers
