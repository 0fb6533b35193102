// The working memory of a renderer.
#pragma once

#include <array>
#include <vector>

#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {

/// Two buffers that take turns as input and output, and others for what an operation needs on the side.
class Canvases {
 public:
  /// An image that does not overlap the one given last, and replaces the one before that.
  Planes next(Shape shape) { return over(turns_[turn_ ^= 1U], shape); }
  /// An image that lasts until the next call.
  Planes spare(Shape shape) { return over(spare_, shape); }
  /// The same for floats.
  float* floats(std::size_t count) {
    if (floats_.size() < count) floats_.resize(count);
    return floats_.data();
  }

 private:
  static Planes over(std::vector<std::uint8_t>& buffer, Shape shape) {
    const std::ptrdiff_t row_stride = (shape.size.width + widest_vector - 1) / widest_vector * widest_vector;
    const std::ptrdiff_t channel_stride = row_stride * shape.size.height;
    const auto size = static_cast<std::size_t>(channel_stride * shape.channels + 2 * widest_vector);
    if (buffer.size() < size) buffer.assign(size, 0);
    return {buffer.data(), shape, channel_stride, row_stride};
  }

  std::array<std::vector<std::uint8_t>, 2> turns_;
  std::vector<std::uint8_t> spare_;
  std::vector<float> floats_;
  unsigned turn_ = 0;
};

}  // namespace spawnloader::vision
