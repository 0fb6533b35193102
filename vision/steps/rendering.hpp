// Makes the random choices of a list of steps for one image, in torchvision's order. It needs no pixels.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "vision/steps/generator.hpp"
#include "vision/steps/matrices.hpp"
#include "vision/steps/steps.hpp"

namespace spawnloader::vision {

/// The last bits of torch's arithmetic, which depend on how it was built.
struct TorchMath {
  bool fuses = true;  ///< Whether `uniform_` multiplies and adds with one rounding.
  bool wraps = true;  ///< Whether `uniform_` gives its lower bound for a draw that was rounded to the upper.
  /// The last bit of torch's float32 `exp` of `uniform(range, unit)`, which tells whether it was rounded up or down.
  /// It is called only when that would move a box. If it is empty, the result is rounded to the nearest.
  std::function<bool(Range range, float unit)> exp_is_odd;
  Trigonometry trigonometry;

  /// What `torch.empty(1).uniform_(low, high)` makes of the number that `torch.rand(1)` would have given.
  float uniform(Range range, float unit) const noexcept;
  /// The same for consecutive units, from `first / Generator::unit_count` on.
  void uniforms(Range range, std::uint32_t first, std::span<float> out) const noexcept;
};

struct Rendering {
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
  std::size_t fixed_stages = 0;  ///< How many at the start are the same for every draw.
  bool is_fixed = true;          ///< Whether all of it is.
  std::vector<Erasure> erasures;
  /// What is done after `BecomeTensor`. Renderings with the same trace give tensors of the same layout in torchvision.
  std::string tensor_trace;
};

/// Fills `rendering`, whose memory is reused. Throws `Declined`, as it does if an image on the way exceeds
/// `most_pixels`.
void draw_rendering(std::span<const Step> steps, Shape input, std::int64_t most_pixels, const TorchMath& math,
                    Generator& generator, Rendering& rendering);

}  // namespace spawnloader::vision
