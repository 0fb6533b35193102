#include <algorithm>
#include <array>
#include <cmath>

#include "image.hpp"

namespace image_folder {
namespace {

/// For each output, the weights of `taps` inputs from its first.
struct Filter {
  Filter(std::size_t inputs, std::size_t outputs) : first(outputs) {
    const float scale = static_cast<float>(inputs) / static_cast<float>(outputs);
    const float reach = std::max(scale, 1.0F);
    taps = std::min(static_cast<std::size_t>(std::ceil(2 * reach)), inputs);
    weights.resize(outputs * taps);
    for (std::size_t output = 0; output < outputs; ++output) {
      const float centre = (static_cast<float>(output) + 0.5F) * scale;
      first[output] = std::min(static_cast<std::size_t>(std::max(centre - reach + 0.5F, 0.0F)), inputs - taps);
      const std::span own(&weights[output * taps], taps);
      float total = 0;
      for (std::size_t tap = 0; tap < taps; ++tap) {
        total += own[tap] =
            std::max(1 - std::abs(static_cast<float>(first[output] + tap) + 0.5F - centre) / reach, 0.0F);
      }
      for (float& weight : own) weight /= total;
    }
  }

  std::size_t taps;
  std::vector<std::size_t> first;
  std::vector<float> weights;
};

using Pixel = std::array<float, 4>;
constexpr Pixel mean{0.485F, 0.456F, 0.406F, 0};
constexpr Pixel deviation{0.229F, 0.224F, 0.225F, 1};

}  // namespace

void resize(const Image& image, std::size_t side, bool flip, std::span<float> planes) {
  const Box& box = image.box;
  const Filter down(box.height, side);
  const Filter across(box.width, side);
  std::vector<float> line(box.width * 4);
  std::vector<Pixel> row(side);
  for (std::size_t y = 0; y < side; ++y) {
    std::ranges::fill(line, 0.0F);
    for (std::size_t tap = 0; tap < down.taps; ++tap) {
      const float weight = down.weights[y * down.taps + tap];
      const std::uint8_t* const source = &image.pixels[(box.top + down.first[y] + tap) * image.stride + box.left * 4];
      for (std::size_t at = 0; weight != 0 && at < line.size(); ++at)
        line[at] += weight * static_cast<float>(source[at]);
    }
    for (std::size_t x = 0; x < side; ++x) {
      Pixel sum{};
      for (std::size_t tap = 0; tap < across.taps; ++tap) {
        const float weight = across.weights[x * across.taps + tap];
        const float* const source = &line[(across.first[x] + tap) * 4];
        for (std::size_t colour = 0; colour < 4; ++colour) sum[colour] += weight * source[colour];
      }
      row[flip ? side - 1 - x : x] = sum;
    }
    for (std::size_t colour = 0; colour < 3; ++colour) {
      const float factor = 1 / (255 * deviation[colour]);
      const float shift = mean[colour] / deviation[colour];
      float* const target = &planes[(colour * side + y) * side];
      for (std::size_t x = 0; x < side; ++x) target[x] = row[x][colour] * factor - shift;
    }
  }
}

}  // namespace image_folder
