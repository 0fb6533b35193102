// Checks the arguments of transforms, and turns them into the steps of the vision library.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "chosen_steps.hpp"
#include "transforms_contents.hpp"

namespace spawnloader {
namespace {

using Contents = Transforms::Contents;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

int checked_length(int length, int least = 1) {
  require(length >= least && length <= 1 << 20, "a transform's size or padding is out of range");
  return length;
}

vision::Size checked_size(int height, int width) { return {checked_length(height), checked_length(width)}; }

vision::Maybe maybe(double probability, std::size_t count = 1, bool inclusive = false) {
  require(probability >= 0 && probability <= 1, "a transform's probability must be from 0 to 1");
  return {static_cast<float>(probability), count, inclusive};
}

vision::BoxDistribution boxes(Transforms::Range scale, Transforms::Range ratio) {
  for (const auto& [low, high] : {scale, ratio}) {
    require(low > 0 && low <= high && high <= 1e6, "a transform's scale and ratio must be positive, the lower first");
  }
  const auto logarithm = [](double value) { return std::log(static_cast<double>(static_cast<float>(value))); };
  return {{scale.low, scale.high}, {logarithm(ratio.low), logarithm(ratio.high)}};
}

vision::Filter filter(Interpolation interpolation) { return static_cast<vision::Filter>(interpolation); }

vision::Range angles(double degrees) {
  require(degrees >= 0 && degrees <= 1e6, "a transform's degrees must not be negative");
  return {-degrees, degrees};
}

vision::Affine blank_affine(Interpolation interpolation) {
  require(interpolation <= Interpolation::bicubic,
          "this transform's interpolation must be nearest, bilinear or bicubic");
  return {{}, filter(interpolation)};
}

Contents with_pixel_steps(Contents contents, std::initializer_list<vision::Step> steps) {
  require(contents.table.empty(), "only normalize and random_erasing can follow to_tensor");
  contents.steps.insert(contents.steps.end(), steps);
  return contents;
}

}  // namespace

Transforms::Transforms() : Transforms(Contents()) {}
Transforms::Transforms(Contents contents) : contents_(std::make_shared<const Contents>(std::move(contents))) {}

Transforms Transforms::resize(int length, Interpolation interpolation) const {
  return Transforms(
      with_pixel_steps(contents(), {vision::ScaleShortSide{checked_length(length), 0, filter(interpolation)}}));
}

Transforms Transforms::resize(int height, int width, Interpolation interpolation) const {
  return Transforms(with_pixel_steps(contents(), {vision::Scale{checked_size(height, width), filter(interpolation)}}));
}

Transforms Transforms::center_crop(int height, int width) const {
  return Transforms(with_pixel_steps(contents(), {vision::CenterCrop{checked_size(height, width)}}));
}

Transforms Transforms::random_crop(int height, int width, bool pad_if_needed) const {
  return Transforms(with_pixel_steps(contents(), {vision::RandomCrop{checked_size(height, width), {}, pad_if_needed}}));
}

Transforms Transforms::random_resized_crop(int height, int width, Range scale, Range ratio,
                                           Interpolation interpolation) const {
  const vision::RandomResizedCrop step{
      boxes(scale, ratio), {ratio.low, ratio.high}, {checked_size(height, width), filter(interpolation)}};
  return Transforms(with_pixel_steps(contents(), {step}));
}

Transforms Transforms::pad(int length, Padding mode, int fill) const {
  require(fill >= 0 && fill <= 255, "a padding's fill must be from 0 to 255");
  const int side = checked_length(length, 0);
  const auto value = static_cast<std::uint8_t>(fill);
  const vision::Pad step{side, side, side, side, static_cast<vision::PadMode>(mode), {value, value, value}};
  return Transforms(with_pixel_steps(contents(), {step}));
}

Transforms Transforms::random_horizontal_flip(double probability) const {
  return Transforms(with_pixel_steps(contents(), {maybe(probability), vision::Flip{true}}));
}

Transforms Transforms::random_vertical_flip(double probability) const {
  return Transforms(with_pixel_steps(contents(), {maybe(probability), vision::Flip{false}}));
}

Transforms Transforms::grayscale(int channels) const {
  require(channels == 1 || channels == 3, "grayscale gives 1 channel or 3");
  Contents next = with_pixel_steps(contents(), {vision::Grayscale{channels}});
  next.channels = channels;
  return Transforms(std::move(next));
}

Transforms Transforms::random_grayscale(double probability) const {
  return Transforms(with_pixel_steps(contents(), {maybe(probability), vision::Grayscale{contents().channels}}));
}

Transforms Transforms::color_jitter(double brightness, double contrast, double saturation, double hue) const {
  require(hue >= 0 && hue <= 0.5, "color_jitter's hue must be from 0 to 0.5");
  const auto around_one = [](double amount) {
    require(amount >= 0 && amount <= 1e3, "color_jitter's amounts must be from 0 to 1000");
    return amount == 0 ? std::nullopt : std::optional(vision::Range{std::max(1 - amount, 0.0), 1 + amount});
  };
  const auto hues = hue == 0 ? std::nullopt : std::optional(vision::Range{-hue, hue});
  const vision::ColorJitter step{{around_one(brightness), around_one(contrast), around_one(saturation), hues}};
  return Transforms(with_pixel_steps(contents(), {step}));
}

Transforms Transforms::random_rotation(double degrees, Interpolation interpolation) const {
  return Transforms(
      with_pixel_steps(contents(), {vision::RandomRotation{angles(degrees), blank_affine(interpolation)}}));
}

Transforms Transforms::random_affine(double degrees, std::optional<std::array<double, 2>> translate,
                                     std::optional<Range> scale, std::optional<double> shear,
                                     Interpolation interpolation) const {
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  require(!translate || std::ranges::all_of(*translate, is_share), "random_affine's translate must be from 0 to 1");
  require(!scale || (scale->low > 0 && scale->low <= scale->high && scale->high <= 1e6),
          "random_affine's scale must be positive, the lower first");
  vision::RandomAffine step{.degrees = angles(degrees), .translate = translate, .affine = blank_affine(interpolation)};
  if (scale) step.scale = {scale->low, scale->high};
  if (shear) step.shear_x = angles(*shear);
  return Transforms(with_pixel_steps(contents(), {step}));
}

Transforms Transforms::random_perspective(double distortion_scale, double probability,
                                          Interpolation interpolation) const {
  require(distortion_scale >= 0 && distortion_scale <= 1, "random_perspective's distortion_scale must be from 0 to 1");
  const vision::Chosen step = perspective_step(distortion_scale, blank_affine(interpolation));
  return Transforms(with_pixel_steps(contents(), {maybe(probability), step}));
}

Transforms Transforms::gaussian_blur(int kernel_size, Range sigma) const {
  require(kernel_size % 2 == 1 && kernel_size < 1024, "gaussian_blur's kernel_size must be odd, and from 1 to 1023");
  require(sigma.low >= 1e-6 && sigma.low <= sigma.high && sigma.high <= 1e6,
          "gaussian_blur's sigma must be positive, the lower first");
  return Transforms(with_pixel_steps(contents(), {blur_step(kernel_size, {sigma.low, sigma.high})}));
}

Transforms Transforms::random_apply(const Transforms& steps, double probability) const {
  const Contents& inner = steps.contents();
  require(inner.table.empty() && inner.channels == 3 && contents().channels == 3,
          "random_apply takes only steps that work on pixels, with three channels before and after");
  Contents next = with_pixel_steps(contents(), {maybe(probability, inner.steps.size(), true)});
  next.steps.insert(next.steps.end(), inner.steps.begin(), inner.steps.end());
  return Transforms(std::move(next));
}

Transforms Transforms::to_tensor() const {
  Contents next = with_pixel_steps(contents(), {});
  for (int place = 0; place < 256 * next.channels; ++place) next.table.push_back(static_cast<float>(place % 256) / 255);
  return Transforms(std::move(next));
}

Transforms Transforms::normalize(std::array<float, 3> mean, std::array<float, 3> deviation) const {
  Contents next = contents();
  const bool is_erased = !next.steps.empty() && std::holds_alternative<vision::Erase>(next.steps.back());
  require(!next.table.empty() && !is_erased, "normalize must come after to_tensor, and before random_erasing");
  for (std::size_t place = 0; place < next.table.size(); ++place) {
    require(deviation[place / 256] != 0, "normalize cannot divide by a deviation of 0");
    next.table[place] = (next.table[place] - mean[place / 256]) / deviation[place / 256];
  }
  return Transforms(std::move(next));
}

Transforms Transforms::random_erasing(double probability, Range scale, Range ratio) const {
  Contents next = contents();
  require(!next.table.empty(), "random_erasing must come after to_tensor");
  next.steps.emplace_back(maybe(probability));
  const std::string zeros(sizeof(float) * static_cast<std::size_t>(next.channels), '\0');
  next.steps.emplace_back(vision::Erase{boxes(scale, ratio), zeros});
  return Transforms(std::move(next));
}

}  // namespace spawnloader
