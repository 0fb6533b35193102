// Makes the random choices of a list of steps for one image, in torchvision's order. It needs no pixels.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "vision/generator.hpp"
#include "vision/steps.hpp"

namespace spawnloader::vision {

/// The last bits of torch's arithmetic, which depend on how it was built.
struct TorchMath {
  bool fuses = true;  ///< Whether `uniform_` multiplies and adds with one rounding.
  /// torch's float32 `exp`. It is called only when its last bits would move a box. Empty for the correctly rounded one.
  std::function<float(float)> exp;
};

struct Plan {
  struct Stage {
    Operation operation;
    Shape input;
  };
  struct Erasure {
    Box box;
    std::span<const std::byte> value;  ///< It points into the step.
  };

  Shape input;
  Shape output;
  std::vector<Stage> stages;
  std::vector<Erasure> erasures;
  /// What is done after `BecomeTensor`. Plans with the same trace give tensors of the same layout in torchvision.
  std::string tensor_trace;
};

/// Fills `plan`, whose memory is reused. Throws `Declined`, as it does if an image on the way exceeds `most_pixels`.
void draw_plan(std::span<const Step> steps, Shape input, std::int64_t most_pixels, const TorchMath& math,
               Generator& generator, Plan& plan);

}  // namespace spawnloader::vision
