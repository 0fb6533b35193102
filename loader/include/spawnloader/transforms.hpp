// torchvision's transforms, for `ImageFolder`. They give the bytes and make the random draws that torchvision does.
#pragma once

#include <array>
#include <memory>
#include <optional>

namespace spawnloader {

enum class Interpolation { nearest, bilinear, bicubic, box, hamming, lanczos };
enum class Padding { constant, edge, reflect, symmetric };

/// A list of steps, like `Compose`. Each method is named after a transform, and returns the list with that step added.
/// It throws `std::invalid_argument` for an argument out of range, and for a step in the wrong place: those that work
/// on pixels come before `to_tensor`, and `normalize` and `random_erasing` after it.
class Transforms {
 public:
  struct Range {
    double low;
    double high;
  };

  Transforms();

  /// Scales the shorter side to this length.
  [[nodiscard]] Transforms resize(int length, Interpolation interpolation = Interpolation::bilinear) const;
  [[nodiscard]] Transforms resize(int height, int width, Interpolation interpolation = Interpolation::bilinear) const;
  [[nodiscard]] Transforms center_crop(int height, int width) const;
  /// For torchvision's `padding`, put `pad` before it.
  [[nodiscard]] Transforms random_crop(int height, int width, bool pad_if_needed = false) const;
  [[nodiscard]] Transforms random_resized_crop(int height, int width, Range scale = {0.08, 1},
                                               Range ratio = {3.0 / 4, 4.0 / 3},
                                               Interpolation interpolation = Interpolation::bilinear) const;
  [[nodiscard]] Transforms pad(int length, Padding mode = Padding::constant, int fill = 0) const;
  [[nodiscard]] Transforms random_horizontal_flip(double probability = 0.5) const;
  [[nodiscard]] Transforms random_vertical_flip(double probability = 0.5) const;
  [[nodiscard]] Transforms grayscale(int channels = 1) const;
  [[nodiscard]] Transforms random_grayscale(double probability = 0.1) const;
  [[nodiscard]] Transforms color_jitter(double brightness, double contrast, double saturation, double hue) const;
  /// This and `random_affine` turn about the centre by up to this many degrees either way, and fill with black. They
  /// take the first three interpolations.
  [[nodiscard]] Transforms random_rotation(double degrees, Interpolation interpolation = Interpolation::nearest) const;
  /// It moves by up to the shares `translate` of the width and the height, and shears along x by up to `shear` degrees.
  [[nodiscard]] Transforms random_affine(double degrees, std::optional<std::array<double, 2>> translate = {},
                                         std::optional<Range> scale = {}, std::optional<double> shear = {},
                                         Interpolation interpolation = Interpolation::nearest) const;
  /// It fills with black, and takes the first three interpolations.
  [[nodiscard]] Transforms random_perspective(double distortion_scale = 0.5, double probability = 0.5,
                                              Interpolation interpolation = Interpolation::bilinear) const;
  /// `kernel_size` is odd, and less than twice the image's shorter side.
  [[nodiscard]] Transforms gaussian_blur(int kernel_size, Range sigma = {0.1, 2}) const;
  /// `steps` must work on pixels, and keep three channels.
  [[nodiscard]] Transforms random_apply(const Transforms& steps, double probability = 0.5) const;
  /// Makes the image float, from 0 to 1. Without it, the image is uint8.
  [[nodiscard]] Transforms to_tensor() const;
  /// A grey image uses the first of each.
  [[nodiscard]] Transforms normalize(std::array<float, 3> mean, std::array<float, 3> deviation) const;
  /// It comes last, and erases with zeros.
  [[nodiscard]] Transforms random_erasing(double probability = 0.5, Range scale = {0.02, 0.33},
                                          Range ratio = {0.3, 3.3}) const;

  /// Only the library knows its members.
  struct Contents;
  const Contents& contents() const noexcept { return *contents_; }

 private:
  explicit Transforms(Contents contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace spawnloader
