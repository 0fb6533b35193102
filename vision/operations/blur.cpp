// Mirrors the image at its edges, convolves it as floats, and rounds the result.
#include "vision/operations/blur.hpp"

#include <algorithm>
#include <cstdlib>

namespace spawnloader::vision {
namespace {

int mirrored(int place, int length) { return place < length ? std::abs(place) : 2 * (length - 1) - place; }

// The sum is rounded to a whole number, a half to the even one, because a float of that size has no fraction.
std::uint8_t rounded(float value) {
  constexpr float no_fraction = 0x1p23F;
  return static_cast<std::uint8_t>(static_cast<int>(value + no_fraction));
}

}  // namespace

Planes apply(const Blur& operation, const Planes& in, Canvases& canvases) {
  const auto [channels, size] = in.shape;
  const int down = operation.window.height / 2;
  const int across = operation.window.width / 2;
  const std::ptrdiff_t stride = size.width + 2 * across;
  const std::ptrdiff_t padded_length = stride * (size.height + 2 * down);
  float* const padded = canvases.floats(static_cast<std::size_t>(padded_length + size.width));
  float* const sums = padded + padded_length;
  const Convolution work{operation.weights.data(), operation.window, stride, 1};
  const Planes out = canvases.next(in.shape);
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = -down; y < size.height + down; ++y) {
      const std::uint8_t* const from = in.row(channel, mirrored(y, size.height));
      float* const to = padded + (y + down) * stride + across;
      std::copy_n(from, size.width, to);
      for (int x = 1; x <= across; ++x) {
        to[-x] = to[x];
        to[size.width - 1 + x] = to[size.width - 1 - x];
      }
    }
    for (int y = 0; y < size.height; ++y) {
      kernels().convolve_row(work, padded + y * stride, sums, size.width);
      std::transform(sums, sums + size.width, out.row(channel, y), rounded);
    }
  }
  return out;
}

}  // namespace spawnloader::vision
