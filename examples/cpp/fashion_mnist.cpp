// A dataset that reads Fashion-MNIST. The argument is the prefix of its files' paths, such as "data/train" or
// "data/t10k".
#include <zlib.h>

#include <algorithm>
#include <spawnloader/dataset.hpp>
#include <vector>

namespace {

constexpr std::int64_t side = 28;

// zlib also reads files that are not compressed.
std::vector<std::uint8_t> read_idx(const std::string& path, std::uint8_t dimensions) {
  gzFile file = gzopen(path.c_str(), "rb");
  if (file == nullptr) file = gzopen((path + ".gz").c_str(), "rb");
  if (file == nullptr) throw std::runtime_error("cannot open " + path + " or " + path + ".gz");
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> chunk(1 << 20);
  for (int count = 0; (count = gzread(file, chunk.data(), 1 << 20)) > 0;)
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  const std::ptrdiff_t header = 4 + 4 * dimensions;
  if (gzclose(file) != Z_OK || std::ssize(bytes) < header || bytes[2] != 8 || bytes[3] != dimensions) {
    throw std::runtime_error(path + " is not a whole IDX file of bytes");
  }
  return {bytes.begin() + header, bytes.end()};
}

class FashionMnist {
 public:
  explicit FashionMnist(const std::string& start)
      : images_(read_idx(start + "-images-idx3-ubyte", 3)), labels_(read_idx(start + "-labels-idx1-ubyte", 1)) {
    if (std::ssize(images_) != size() * side * side)
      throw std::runtime_error("there is not one 28x28 image for each label");
  }

  std::int64_t size() const { return std::ssize(labels_); }

  void get(std::int64_t index, spawnloader::Sample& sample) const {
    const std::span pixels(images_.data() + index * side * side, side * side);
    std::ranges::transform(pixels, sample.field<float>("image", {side, side}).begin(),
                           [](float value) { return value / 255; });
    sample.scalar<std::int64_t>("label", labels_[static_cast<std::size_t>(index)]);
  }

 private:
  std::vector<std::uint8_t> images_;
  std::vector<std::uint8_t> labels_;
};

}  // namespace

SPAWNLOADER_DATASET(FashionMnist)
