// Sizes, rectangles and views of 8-bit images.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace spawnloader::vision {

/// The result might differ from torchvision's, or torchvision would raise an error. The caller runs the original.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Size {
  int height = 0;
  int width = 0;

  std::int64_t area() const noexcept { return std::int64_t{height} * width; }
  bool operator==(const Size&) const = default;
};

struct Box {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;

  static Box whole(Size size) noexcept { return {0, 0, size.height, size.width}; }
  Size size() const noexcept { return {height, width}; }
  int bottom() const noexcept { return top + height; }
  int right() const noexcept { return left + width; }
  bool operator==(const Box&) const = default;
};

struct Shape {
  int channels = 0;  ///< 1 or 3.
  Size size;

  bool operator==(const Shape&) const = default;
};

/// The caller's pixels, with any strides. Nothing outside them is read.
struct Pixels {
  const std::uint8_t* data = nullptr;
  Shape shape;
  std::ptrdiff_t channel_stride = 0;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
};

/// A working image, with one plane for each channel. Kernels may read and write a vector past the end of a row.
struct Planes {
  std::uint8_t* data = nullptr;
  Shape shape;
  std::ptrdiff_t channel_stride = 0;
  std::ptrdiff_t row_stride = 0;

  std::uint8_t* row(int channel, int y) const noexcept { return data + channel * channel_stride + y * row_stride; }
};

}  // namespace spawnloader::vision
