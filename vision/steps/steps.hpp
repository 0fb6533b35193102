// torchvision's transforms as plain data. A list of steps is turned into a rendering for each image.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "vision/operations/operations.hpp"
#include "vision/steps/generator.hpp"

namespace spawnloader::vision {

struct Range {
  double low = 0;
  double high = 0;
};

/// How `RandomResizedCrop` and `RandomErasing` draw a rectangle.
struct BoxDistribution {
  Range scale;
  Range log_ratio;
};

/// Runs the next `count` steps with this probability: `RandomApply`, the flips and `RandomGrayscale`.
struct Maybe {
  float probability = 0.5F;
  std::size_t count = 1;
  bool inclusive = false;  ///< Whether a draw that equals the probability runs them, as in v1's `RandomApply`.
};

/// `Resize` with one number.
struct ScaleShortSide {
  int length = 0;
  int longest = 0;  ///< `max_size`, or 0.
  Filter filter = Filter::bilinear;
  Resizer resizer = Resizer::pillow_cheaper_first;
};

struct CenterCrop {
  Size size;
  bool may_pad = true;  ///< False if the table does not take 0 to the zero that torchvision pads a tensor with.
};

struct RandomCrop {
  Size size;
  Pad pad;
  bool pad_if_needed = false;
  bool v2 = false;  ///< v2 pads once, and draws nothing for an axis that leaves no choice.
};

struct RandomResizedCrop {
  BoxDistribution boxes;
  Range ratio;
  Scale scale;
};

struct ColorJitter {
  std::array<std::optional<Range>, 4> ranges;  ///< Of brightness, contrast, saturation and hue.
};

/// `Image.rotate`, about the centre. The offsets of the matrix follow from the image's size.
struct Rotate {
  Affine affine;
};

/// A translation by a whole number of pixels: a share of the image's width or height, rounded toward zero.
struct Translate {
  double share = 0;
  bool horizontal = true;
  Affine affine;
};

struct RandomRotation {
  Range degrees;
  Affine affine;  ///< For its filter and fill.
};

struct RandomAffine {
  Range degrees;
  std::optional<std::array<double, 2>> translate;  ///< The largest shares of the width and of the height.
  std::optional<Range> scale;
  std::optional<Range> shear_x;
  std::optional<Range> shear_y;
  Affine affine;  ///< For its filter and fill.
  bool v2 = false;
};

/// What a step that draws has settled on. It may be nothing.
using Choice = std::variant<std::monostate, Crop, Scale, Enhance, Tone, Affine, Rotate, Translate, Warp, Blur>;

/// The caller chooses what is done to each image, from its size. It may throw `Declined`.
struct Chosen {
  std::function<std::vector<Choice>(Size, Generator&)> choose;
};

/// One round of `TrivialAugmentWide` or `RandAugment`: draws an effect, then its strength and its sign.
struct Augment {
  struct Effect {
    std::vector<Choice> positive;  ///< One for each strength.
    std::vector<Choice> negative;  ///< Empty if the effect has no sign.
    bool draws_strength = false;
  };
  std::vector<Effect> effects;
  bool v2 = false;  ///< v2 draws the sign with `rand`, and v1 with `randint`.
};

/// From here on torchvision would hold a tensor. It changes no value.
struct BecomeTensor {};

/// `RandomErasing` with a constant, without its probability. Only another erasure may follow it.
struct Erase {
  BoxDistribution boxes;
  std::string value;  ///< An item of the output's type for each channel.
};

using Step =
    std::variant<Maybe, Crop, Pad, Scale, ScaleShortSide, CenterCrop, RandomCrop, RandomResizedCrop, Flip, Grayscale,
                 Warp, ColorJitter, RandomRotation, RandomAffine, Augment, Chosen, BecomeTensor, Erase>;

}  // namespace spawnloader::vision
