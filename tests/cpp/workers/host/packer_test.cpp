// Tests the copying of strided arrays.
#include "workers/host/packer.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace spawnloader::workers {
namespace {

TEST(Gather, EqualsIndexingOneByOne) {
  std::vector<std::int32_t> source(10'000);
  std::iota(source.begin(), source.end(), 0);
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::int64_t> shape(random() % 4);
    for (auto& length : shape) length = static_cast<std::int64_t>(random() % 5);
    Format format = Format::contiguous(Kind::integer, 4, shape);
    for (auto& stride : format.strides) stride = random() % 2 == 0 ? stride : static_cast<std::int64_t>(random() % 50);

    std::vector<std::int32_t> expected(format.bytes() / 4);
    for (std::size_t item = 0; item < expected.size(); ++item) {
      auto rest = static_cast<std::int64_t>(item);
      for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        expected[item] += static_cast<std::int32_t>(rest % shape[axis] * format.strides[axis]);
      }
    }
    std::vector<std::int32_t> gathered(expected.size());
    gather(reinterpret_cast<std::byte*>(source.data()), format, reinterpret_cast<std::byte*>(gathered.data()));
    ASSERT_EQ(gathered, expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace spawnloader::workers
