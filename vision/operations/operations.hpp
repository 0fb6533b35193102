// What is done to one image, once every random choice has been made. Each has the arithmetic of Pillow's function.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "vision/image.hpp"

namespace spawnloader::vision {

using Colour = std::array<std::uint8_t, 3>;

enum class Filter { nearest, bilinear, bicubic, box, hamming, lanczos };

/// Whose resizing to reproduce. They differ in the order of the two passes and in the precision of the weights.
enum class Resizer {
  pillow_rows_first,     ///< Pillow up to 12.
  pillow_cheaper_first,  ///< Pillow 13, which starts with the columns when the height shrinks much more than the width.
  torch,                 ///< `interpolate(antialias=True)` on uint8.
};

enum class PadMode { constant, edge, reflect, symmetric };

struct Crop {
  Box box;
};

struct Pad {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
  PadMode mode = PadMode::constant;
  Colour fill{};
};

struct Scale {
  Size size;
  Filter filter = Filter::bilinear;
  Resizer resizer = Resizer::pillow_cheaper_first;

  bool operator==(const Scale&) const = default;
};

struct Flip {
  bool horizontal = true;
};

struct Grayscale {
  int channels = 1;
};

/// `PIL.ImageEnhance`
struct Enhance {
  enum class Kind { brightness, contrast, saturation, sharpness };
  Kind kind = Kind::brightness;
  float factor = 1;
};

struct ShiftHue {
  std::uint8_t shift = 0;
};

/// The functions of `PIL.ImageOps` that map each value through a table, and timm's `solarize_add`.
struct Tone {
  enum class Kind { posterize, solarize, autocontrast, equalize, brighten_dark };
  Kind kind = Kind::equalize;
  double amount = 0;  ///< The bits to keep, the threshold, or what is added to the values below 128.
};

/// A matrix that takes a place in the result to one in the source.
struct Affine {
  std::array<double, 6> matrix{};
  Filter filter = Filter::nearest;  ///< Nearest, bilinear or bicubic.
  Colour fill{};
};

/// `Image.transform`
struct Warp {
  Affine affine;
  Size size;
  /// The factors of x and y in the divisor of a perspective transform.
  std::optional<std::array<double, 2>> perspective{};
};

/// The convolution of torchvision's `gaussian_blur`.
struct Blur {
  Size window;                 ///< Its sides are odd.
  std::vector<float> weights;  ///< By row. None is negative, and they add up to 1.
};

using Operation = std::variant<Crop, Pad, Scale, Flip, Grayscale, Enhance, ShiftHue, Tone, Warp, Blur>;

}  // namespace spawnloader::vision
