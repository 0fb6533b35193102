// Each step's random draws and size arithmetic, as torchvision does them in Python.
#include "vision/steps/rendering.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace spawnloader::vision {
namespace {

// Keeps sums of lengths within an int, and the range of every draw below 2^28.
constexpr double longest_side = 1 << 20;
constexpr int box_attempts = 10;

int to_length(double value) {
  if (!(value >= 0 && value <= longest_side)) throw Declined("a length is out of range");
  return static_cast<int>(value);
}

// Python's round(), which takes a half to the even neighbour.
int round_length(double value) { return to_length(std::nearbyint(value)); }

// Rounds once, like std::fma, without relying on the C library's software version. The product is exact as a double. An
// inexact sum is moved to the odd neighbour, so that rounding it again cannot meet a tie.
float multiply_add(float left, float right, float offset) noexcept {
  const double product = static_cast<double>(left) * right;
  double sum = product + offset;
  const double part = sum - product;
  const double lost = (product - (sum - part)) + (offset - part);
  if (lost != 0 && (std::bit_cast<std::uint64_t>(sum) & 1U) == 0) {
    sum = std::nextafter(sum, std::copysign(std::numeric_limits<double>::max(), lost));
  }
  return static_cast<float>(sum);
}

class Drawer {
 public:
  Drawer(std::int64_t most_pixels, const TorchMath& math, Generator& generator, Rendering& rendering)
      : most_pixels_(most_pixels), math_(&math), generator_(&generator), rendering_(&rendering) {}

  void run(std::span<const Step> steps) {
    resize_to(size());
    const std::uint64_t drawn = generator_->drawn();
    for (position_ = 0; position_ < steps.size(); ++position_) {
      std::visit(*this, steps[position_]);
      if (generator_->drawn() != drawn) rendering_->is_fixed = false;
      if (rendering_->is_fixed) rendering_->fixed_stages = rendering_->stages.size();
    }
  }

  void operator()(const Maybe& step) {
    const float drawn = generator_->unit();
    if (step.inclusive ? drawn > step.probability : drawn >= step.probability) position_ += step.count;
  }

  void operator()(const Pad& step) {
    const int across = std::max(step.left, step.right);
    const int down = std::max(step.top, step.bottom);
    if (std::min({step.left, step.top, step.right, step.bottom}) < 0) throw Declined("a padding is negative");
    const bool mirrors = step.mode == PadMode::reflect || step.mode == PadMode::symmetric;
    if (mirrors && (across >= size().width || down >= size().height)) throw Declined("a padding exceeds the image");
    add(step, {to_length(1.0 * size().height + step.top + step.bottom),
               to_length(1.0 * size().width + step.left + step.right)});
  }

  void operator()(const Scale& step) {
    if (step.size == size()) return;
    // Some releases of Pillow 12 resize such an image in the other order.
    if (step.resizer == Resizer::pillow_rows_first && size().height > 100 * size().width) {
      throw Declined("the image is very narrow");
    }
    add(step, step.size);
  }

  void operator()(const ScaleShortSide& step) {
    const bool upright = size().width <= size().height;
    const double short_side = upright ? size().width : size().height;
    const double long_side = upright ? size().height : size().width;
    int new_short = step.length;
    int new_long = to_length(step.length * long_side / short_side);
    if (step.longest != 0 && new_long > step.longest) {
      new_short = to_length(1.0 * step.longest * new_short / new_long);
      new_long = step.longest;
    }
    (*this)(Scale{upright ? Size{new_long, new_short} : Size{new_short, new_long}, step.filter, step.resizer});
  }

  void operator()(const CenterCrop& step) {
    const int across = std::max(step.size.width - size().width, 0);
    const int down = std::max(step.size.height - size().height, 0);
    if (across != 0 || down != 0) {
      if (!step.may_pad) throw Declined("the crop is larger than the image");
      (*this)(Pad{across / 2, down / 2, (across + 1) / 2, (down + 1) / 2});
    }
    crop({round_length((size().height - step.size.height) / 2.0), round_length((size().width - step.size.width) / 2.0),
          step.size.height, step.size.width});
  }

  void operator()(const RandomCrop& step) {
    pad_for(step);
    const int spare_rows = size().height - step.size.height;
    const int spare_columns = size().width - step.size.width;
    if (spare_rows < 0 || spare_columns < 0) throw Declined("the crop is larger than the image");
    if (spare_rows == 0 && spare_columns == 0) {
      if (!step.v2) crop(Box::whole(size()));  // v1 returns a copy.
      return;
    }
    const int top = step.v2 && spare_rows == 0 ? 0 : generator_->below(spare_rows + 1);
    const int left = step.v2 && spare_columns == 0 ? 0 : generator_->below(spare_columns + 1);
    crop({top, left, step.size.height, step.size.width});
  }

  void operator()(const Crop& step) {
    const Box box = step.box;
    if (to_length(box.top) + to_length(box.height) > size().height ||
        to_length(box.left) + to_length(box.width) > size().width) {
      throw Declined("the crop is outside the image");
    }
    crop(box);
  }

  void operator()(const RandomResizedCrop& step) {
    (*this)(Crop{resized_crop_box(step)});
    (*this)(step.scale);
  }

  void operator()(const Flip& step) { add(step, size()); }

  void operator()(const Grayscale& step) {
    add(step, size());
    rendering_->output.channels = step.channels;
  }

  void operator()(const Warp& step) { add(step, step.size); }

  void operator()(const ColorJitter& step) {
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    for (std::size_t i = 0; i < 3; ++i) {  // torch.randperm
      std::swap(order[i], order[i + static_cast<std::size_t>(generator_->below(4 - static_cast<int>(i)))]);
    }
    std::array<float, 4> factors{};
    for (std::size_t i = 0; i < 4; ++i) factors[i] = step.ranges[i] ? uniform(*step.ranges[i]) : 0;
    for (const std::size_t i : order) {
      if (!step.ranges[i]) continue;
      if (i < 3) {
        add(Enhance{static_cast<Enhance::Kind>(i), factors[i]}, size());
      } else if (rendering_->output.channels == 3) {
        add(ShiftHue{static_cast<std::uint8_t>(static_cast<int>(factors[i] * 255.0))}, size());
      }
    }
  }

  void operator()(const RandomRotation& step) {
    double angle = std::fmod(static_cast<double>(uniform(step.degrees)), 360.0);
    if (angle < 0) angle += 360;
    if (angle == 0) return crop(Box::whole(size()));  // Pillow makes a copy.
    if (std::fmod(angle, 90.0) == 0) throw Declined("Pillow may transpose the image instead");
    apply(Rotate{{rotation_matrix(angle, math_->trigonometry), step.affine.filter, step.affine.fill}});
  }

  void operator()(const RandomAffine& step) {
    const auto shift = [this](double most) { return std::nearbyint(static_cast<double>(uniform({-most, most}))); };
    AffineDraw drawn{uniform(step.degrees)};
    if (step.translate) {
      drawn.across = shift((*step.translate)[0] * size().width);
      drawn.down = shift((*step.translate)[1] * size().height);
    }
    if (step.scale) drawn.scale = uniform(*step.scale);
    if (step.shear_x) drawn.shear_x = uniform(*step.shear_x);
    if (step.shear_y) drawn.shear_y = uniform(*step.shear_y);
    if (!(drawn.scale > 0)) throw Declined("a scale is not positive");
    apply(Affine{affine_matrix(drawn, size(), step.v2, math_->trigonometry), step.affine.filter, step.affine.fill});
  }

  void operator()(const Augment& step) {
    const Augment::Effect& effect = step.effects[choose(step.effects.size())];
    const std::size_t strength = effect.draws_strength ? choose(effect.positive.size()) : 0;
    const bool negative = !effect.negative.empty() && (step.v2 ? generator_->unit() <= 0.5F : choose(2) == 1);
    std::visit([&](const auto& each) { apply(each); }, (negative ? effect.negative : effect.positive).at(strength));
  }

  void operator()(const Chosen& step) {
    rendering_->is_fixed = false;  // It may draw from generators of its own.
    for (const Choice& choice : step.choose(size(), *generator_)) {
      std::visit([&](const auto& each) { apply(each); }, choice);
    }
  }

  void operator()(const BecomeTensor&) {
    is_tensor_ = true;
    trace(size());
  }

  void operator()(const Erase& step) {
    for (int attempt = 0; attempt < box_attempts; ++attempt) {
      const auto [height, width] = draw_sides(step.boxes);
      if (height >= size().height || width >= size().width) continue;
      rendering_->erasures.push_back({place({height, width}), std::as_bytes(std::span(step.value))});
      trace(size());
      return;
    }
    trace({});  // v1 still copies the tensor.
  }

 private:
  Size size() const noexcept { return rendering_->output.size; }

  std::size_t choose(std::size_t count) { return static_cast<std::size_t>(generator_->below(static_cast<int>(count))); }

  void resize_to(Size next) {
    if (to_length(next.height) == 0 || to_length(next.width) == 0) throw Declined("an image is empty");
    if (next.area() > most_pixels_) throw Declined("an image has too many pixels");
    rendering_->output.size = next;
  }

  void add(const Operation& operation, Size next) {
    const Size before = size();
    rendering_->stages.push_back({operation, rendering_->output});
    resize_to(next);
    if (!is_tensor_) return;
    rendering_->tensor_trace += static_cast<char>(operation.index());
    trace(before);
  }

  // torch's choice of strides depends on which sides are 1, and on whether a view spans its base.
  void trace(Size before) {
    const Size now = size();
    rendering_->tensor_trace += static_cast<char>(position_);
    rendering_->tensor_trace +=
        static_cast<char>((now.height == 1 ? 1 : 0) + (now.width == 1 ? 2 : 0) + (now.height == before.height ? 4 : 0) +
                          (now.width == before.width ? 8 : 0));
  }

  void crop(Box box) { add(Crop{box}, box.size()); }

  void pad_for(const RandomCrop& step) {
    Pad pad = step.pad;
    const auto missing = [&](int wanted, int present) {
      return step.pad_if_needed ? std::max(wanted - present, 0) : 0;
    };
    const int across = missing(step.size.width, size().width + pad.left + pad.right);
    const int down = missing(step.size.height, size().height + pad.top + pad.bottom);
    const auto pad_by = [&](int left, int top, int right, int bottom) {
      if (left != 0 || top != 0 || right != 0 || bottom != 0)
        (*this)(Pad{left, top, right, bottom, pad.mode, pad.fill});
    };
    if (step.v2) return pad_by(pad.left + across, pad.top + down, pad.right + across, pad.bottom + down);
    pad_by(pad.left, pad.top, pad.right, pad.bottom);
    pad_by(across, 0, across, 0);
    pad_by(0, down, 0, down);
  }

  float uniform(Range range) { return math_->uniform(range, generator_->unit()); }

  // The side that grows with the ratio, then the other.
  std::pair<int, int> draw_sides(const BoxDistribution& boxes) {
    const double area = static_cast<double>(size().area()) * uniform(boxes.scale);
    const auto sides = [&](double ratio) {
      return std::pair(round_length(std::sqrt(area * ratio)), round_length(std::sqrt(area / ratio)));
    };
    const float unit = generator_->unit();
    // torch's exp is within one unit in the last place, so it is one of the two floats around the true value.
    const double exact = std::exp(static_cast<double>(math_->uniform(boxes.log_ratio, unit)));
    const auto nearest = static_cast<float>(exact);
    const float other = std::nextafter(nearest, exact < nearest ? 0.0F : std::numeric_limits<float>::max());
    const auto found = sides(nearest);
    if (found == sides(other) || !math_->exp_is_odd) return found;
    const bool is_odd = (std::bit_cast<std::uint32_t>(nearest) & 1U) != 0;
    return math_->exp_is_odd(boxes.log_ratio, unit) == is_odd ? found : sides(other);
  }

  Box place(Size inner) {
    const int top = generator_->below(size().height - inner.height + 1);
    return {top, generator_->below(size().width - inner.width + 1), inner.height, inner.width};
  }

  Box resized_crop_box(const RandomResizedCrop& step) {
    for (int attempt = 0; attempt < box_attempts; ++attempt) {
      const auto [width, height] = draw_sides(step.boxes);
      if (width > 0 && width <= size().width && height > 0 && height <= size().height) return place({height, width});
    }
    Size inner = size();
    const double ratio = 1.0 * inner.width / inner.height;
    if (ratio < step.ratio.low) {
      inner.height = round_length(inner.width / step.ratio.low);
    } else if (ratio > step.ratio.high) {
      inner.width = round_length(inner.height * step.ratio.high);
    }
    return {(size().height - inner.height) / 2, (size().width - inner.width) / 2, inner.height, inner.width};
  }

  void apply(std::monostate) const noexcept {}
  void apply(const Operation& operation) { add(operation, size()); }
  void apply(const Crop& crop) { (*this)(crop); }
  void apply(const Scale& scale) { (*this)(scale); }
  void apply(const Warp& warp) { (*this)(warp); }
  void apply(const Affine& affine) { (*this)(Warp{affine, size()}); }

  void apply(const Blur& blur) {
    const auto [height, width] = blur.window;
    if (height % 2 != 1 || width % 2 != 1 || blur.window.area() != std::ssize(blur.weights)) {
      throw Declined("the weights of a blur do not fill a window with odd sides");
    }
    if (height / 2 >= size().height || width / 2 >= size().width) throw Declined("a blur exceeds the image");
    add(blur, size());
  }

  void apply(Rotate rotate) {
    auto& matrix = rotate.affine.matrix;
    const double x = size().width / 2.0;
    const double y = size().height / 2.0;
    matrix[2] = matrix[0] * -x + matrix[1] * -y + x;
    matrix[5] = matrix[3] * -x + matrix[4] * -y + y;
    apply(rotate.affine);
  }

  void apply(Translate translate) {
    const double distance = translate.share * (translate.horizontal ? size().width : size().height);
    // torchvision computes the distance in float32.
    if (std::trunc(distance * (1 - 1e-5)) != std::trunc(distance * (1 + 1e-5))) {
      throw Declined("a translation is too near a whole number");
    }
    translate.affine.matrix[translate.horizontal ? 2 : 5] = -std::trunc(distance);
    apply(translate.affine);
  }

  std::int64_t most_pixels_;
  const TorchMath* math_;
  Generator* generator_;
  Rendering* rendering_;
  std::size_t position_ = 0;
  bool is_tensor_ = false;
};

}  // namespace

float TorchMath::uniform(Range range, float unit) const noexcept {
  const auto low = static_cast<float>(range.low);
  const auto high = static_cast<float>(range.high);
  const float value = fuses ? multiply_add(unit, high - low, low) : unit * (high - low) + low;
  return wraps && value == high ? low : value;
}

void TorchMath::uniforms(Range range, std::uint32_t first, std::span<float> out) const noexcept {
  const auto low = static_cast<float>(range.low);
  const auto high = static_cast<float>(range.high);
  const float span = high - low;
  // With bounds of like size every sum is exact as a double, and this loop is several times quicker than the other.
  if (fuses && std::abs(low) <= 8 * span && std::abs(low) >= 0x1p-20F * span) {
    const double step = static_cast<double>(span) / Generator::unit_count;
    auto number = static_cast<std::int32_t>(first);
    for (float& value : out) {
      const auto sum = static_cast<float>(number++ * step + low);
      value = wraps && sum == high ? low : sum;
    }
    return;
  }
  for (float& value : out) value = uniform(range, static_cast<float>(first++) / Generator::unit_count);
}

void draw_rendering(std::span<const Step> steps, Shape input, std::int64_t most_pixels, const TorchMath& math,
                    Generator& generator, Rendering& rendering) {
  if (input.channels != 1 && input.channels != 3) throw Declined("an image has neither one channel nor three");
  rendering.input = rendering.output = input;
  rendering.stages.clear();
  rendering.fixed_stages = 0;
  rendering.is_fixed = true;
  rendering.erasures.clear();
  rendering.tensor_trace.clear();
  Drawer(most_pixels, math, generator, rendering).run(steps);
}

}  // namespace spawnloader::vision
