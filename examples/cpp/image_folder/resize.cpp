// Resizes and normalises a decoded image.
#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "image.hpp"

namespace image_folder {
namespace {

/// Holds, for each output pixel, its first input pixel and the weights of `taps` inputs from there.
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

/// Calls `work` with the number of taps. The usual ones are constants, so that the compiler unrolls their loops.
void with_taps(std::size_t taps, const auto& work) {
  if (taps == 2) {
    work(std::integral_constant<std::size_t, 2>());
  } else if (taps == 3) {
    work(std::integral_constant<std::size_t, 3>());
  } else if (taps == 4) {
    work(std::integral_constant<std::size_t, 4>());
  } else {
    work(taps);
  }
}

// Bytes may alias anything, and without __restrict these loops are not vectorised.
void blend_rows(const std::uint8_t* __restrict rows, std::size_t stride, const float* __restrict weights, auto taps,
                float* __restrict line, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) {
    float sum = weights[0] * static_cast<float>(rows[at]);
    for (std::size_t tap = 1; tap < taps; ++tap) sum += weights[tap] * static_cast<float>(rows[tap * stride + at]);
    line[at] = sum;
  }
}

void blend_rows(const std::uint8_t* __restrict rows, std::size_t stride, const float* __restrict weights,
                std::size_t taps, float* __restrict line, std::size_t size) {
  std::fill_n(line, size, 0.0F);
  for (std::size_t tap = 0; tap < taps; ++tap) {
    for (std::size_t at = 0; at < size; ++at) line[at] += weights[tap] * static_cast<float>(rows[tap * stride + at]);
  }
}

void blend_columns(const float* __restrict line, const Filter& filter, auto taps, bool flip, Pixel* __restrict row) {
  const std::size_t side = filter.first.size();
  for (std::size_t x = 0; x < side; ++x) {
    const float* const source = &line[filter.first[x] * 4];
    Pixel sum{};
    for (std::size_t tap = 0; tap < taps; ++tap) {
      const float weight = filter.weights[x * taps + tap];
      for (std::size_t colour = 0; colour < 4; ++colour) sum[colour] += weight * source[tap * 4 + colour];
    }
    row[flip ? side - 1 - x : x] = sum;
  }
}

void normalise(std::span<const Pixel> row, float* __restrict red, float* __restrict green, float* __restrict blue) {
  const auto scaled = [](const Pixel& pixel, std::size_t colour) {
    return pixel[colour] * (1 / (255 * deviation[colour])) - mean[colour] / deviation[colour];
  };
  for (std::size_t x = 0; x < row.size(); ++x) {
    red[x] = scaled(row[x], 0);
    green[x] = scaled(row[x], 1);
    blue[x] = scaled(row[x], 2);
  }
}

}  // namespace

void resize(const Image& image, std::size_t side, bool flip, std::span<float> planes) {
  const Box& box = image.box;
  const Filter down(box.height, side);
  const Filter across(box.width, side);
  std::vector<float> line(box.width * 4);
  std::vector<Pixel> row(side);
  for (std::size_t y = 0; y < side; ++y) {
    const std::uint8_t* const rows = &image.pixels[(box.top + down.first[y]) * image.stride + box.left * 4];
    with_taps(down.taps, [&](auto taps) {
      blend_rows(rows, image.stride, &down.weights[y * taps], taps, line.data(), line.size());
    });
    with_taps(across.taps, [&](auto taps) { blend_columns(line.data(), across, taps, flip, row.data()); });
    normalise(row, &planes[y * side], &planes[(side + y) * side], &planes[(2 * side + y) * side]);
  }
}

}  // namespace image_folder
