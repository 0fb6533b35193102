// The order of every operation here matters, because the results must be Python's to the last bit.
#include "vision/steps/matrices.hpp"

#include <charconv>
#include <numbers>

namespace spawnloader::vision {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

// Python's round(value, 15), for a value from -1 to 1.
double to_15_places(double value) {
  std::array<char, 32> text{};
  const char* const end =
      std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed, 15).ptr;
  double digits = 0;  // They are exact, being fewer than 2^53.
  for (const char* letter = text.data(); letter != end; ++letter) {
    if (*letter >= '0' && *letter <= '9') digits = digits * 10 + (*letter - '0');
  }
  return std::copysign(digits / 1e15, value);
}

}  // namespace

Matrix rotation_matrix(double angle, const Trigonometry& math) {
  const double cosine = to_15_places(math.cos(-radians(angle)));
  const double sine = to_15_places(math.sin(-radians(angle)));
  return {cosine, sine, 0, -sine, cosine, 0};
}

Matrix affine_matrix(const AffineDraw& drawn, Size size, bool v2, const Trigonometry& math) {
  const double turn = radians(drawn.angle);
  const double cosine = math.cos(turn - radians(drawn.shear_y));
  const double sine = math.sin(turn - radians(drawn.shear_y));
  const double cos_y = math.cos(radians(drawn.shear_y));
  const double tan_x = math.tan(radians(drawn.shear_x));
  const double a = cosine / cos_y;
  const double c = sine / cos_y;
  const double b = v2 ? -(a * tan_x + math.sin(turn)) : -cosine * tan_x / cos_y - math.sin(turn);
  const double d = v2 ? math.cos(turn) - c * tan_x : -sine * tan_x / cos_y + math.cos(turn);
  Matrix matrix{d / drawn.scale, -b / drawn.scale, 0, -c / drawn.scale, a / drawn.scale, 0};
  const std::array centre{size.width * 0.5, size.height * 0.5};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const double along_x = matrix[3 * axis] * (centre[0] + drawn.across);
    const double along_y = matrix[3 * axis + 1] * (centre[1] + drawn.down);
    matrix[3 * axis + 2] = v2 ? centre[axis] - along_x - along_y : -along_x - along_y + centre[axis];
  }
  return matrix;
}

}  // namespace spawnloader::vision
