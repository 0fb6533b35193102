#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace image_folder {

struct Box {
  std::size_t top, left, height, width;
};

/// Four bytes a pixel, of which the last is unused: that lets the compiler use vector instructions.
struct Image {
  std::vector<std::uint8_t> pixels;
  std::size_t stride = 0;  ///< Bytes in a row.
  Box box{};               ///< The part of them that is wanted.
};

/// Decodes only the box that `choose` picks, given the height and width. Throws std::runtime_error.
void decode_jpeg(std::span<const std::uint8_t> file, const std::function<Box(std::size_t, std::size_t)>& choose,
                 Image& image);

/// Antialiased and bilinear, as Pillow's is. It writes three planes, normalised with ImageNet's mean and deviation.
void resize(const Image& image, std::size_t side, bool flip, std::span<float> planes);

}  // namespace image_folder
