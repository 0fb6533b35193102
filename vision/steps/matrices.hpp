// The matrices of rotations and affine transforms, with the roundings of Pillow's and torchvision's Python code.
#pragma once

#include <array>
#include <cmath>
#include <functional>

#include "vision/image.hpp"

namespace spawnloader::vision {

/// The last bit of each depends on the C library, so Python's bindings put Python's own in their place.
struct Trigonometry {
  std::function<double(double)> sin = [](double angle) { return std::sin(angle); };
  std::function<double(double)> cos = [](double angle) { return std::cos(angle); };
  std::function<double(double)> tan = [](double angle) { return std::tan(angle); };
};

using Matrix = std::array<double, 6>;

/// That of `Image.rotate`, without its offsets. The angle is in degrees, from 0 to 360.
Matrix rotation_matrix(double angle, const Trigonometry& math);

/// What `RandomAffine` draws. Angles are in degrees.
struct AffineDraw {
  double angle = 0;
  double across = 0;
  double down = 0;
  double scale = 1;
  double shear_x = 0;
  double shear_y = 0;
};

/// That of torchvision's `affine`, about the centre. v2 orders its arithmetic in another way.
Matrix affine_matrix(const AffineDraw& drawn, Size size, bool v2, const Trigonometry& math);

}  // namespace spawnloader::vision
