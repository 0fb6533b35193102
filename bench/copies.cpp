// A dataset for benchmarks. Each sample is a copy of one of seven arrays, whose length in floats is the argument.
#include <algorithm>
#include <spawnloader/dataset.hpp>
#include <vector>

namespace {

class Copies {
 public:
  explicit Copies(const std::string& floats)
      : length_(std::stoll(floats)), values_(static_cast<std::size_t>(7 * length_), 1.0F) {}

  static std::int64_t size() { return 1 << 16; }
  void get(std::int64_t index, spawnloader::Sample& sample) const {
    std::copy_n(values_.begin() + index % 7 * length_, length_, sample.field<float>("values", {length_}).begin());
  }

 private:
  std::int64_t length_;
  std::vector<float> values_;
};

}  // namespace

SPAWNLOADER_DATASET(Copies)
