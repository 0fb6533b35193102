// Declares the JPEG decoding and resizing that the image folder dataset uses.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace image_folder {

struct Box {
  std::size_t top, left, height, width;
};

/// A decoded image. Each pixel has four bytes, the last unused, so that the compiler can use vector instructions.
struct Image {
  std::vector<std::uint8_t> pixels;
  std::size_t stride = 0;  ///< The number of bytes in a row.
  Box box{};               ///< The part of the decoded pixels that is wanted.
};

/// Decodes only the box that `choose` picks, given the height and width. Throws std::runtime_error.
void decode_jpeg(std::span<const std::uint8_t> file, const std::function<Box(std::size_t, std::size_t)>& choose,
                 Image& image);

/// Resizes with an antialiased bilinear filter, as Pillow does. It writes three planes, normalised with ImageNet's mean
/// and deviation.
void resize(const Image& image, std::size_t side, bool flip, std::span<float> planes);

}  // namespace image_folder
