// Pillow's `ImageEnhance` and the table functions of `ImageOps`.
#include "vision/operations/colour.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace spawnloader::vision {
namespace {

using Histogram = std::array<std::int64_t, 256>;
using ToneTable = std::array<std::uint8_t, 256>;

// All channels are the same plane.
Planes repeated(Planes gray, int channels) {
  gray.shape.channels = channels;
  gray.channel_stride = 0;
  return gray;
}

Planes gray_beside(const Planes& in, Canvases& canvases) {
  if (in.shape.channels == 1) return in;
  const Planes gray = canvases.spare({1, in.shape.size});
  kernels().to_gray(in, gray);
  return gray;
}

std::uint8_t rounded_mean(const Planes& gray) {
  const Size size = gray.shape.size;
  std::int64_t sum = 0;
  for (int y = 0; y < size.height; ++y) sum += std::accumulate(gray.row(0, y), gray.row(0, y) + size.width, 0U);
  return static_cast<std::uint8_t>((2 * sum + size.area()) / (2 * size.area()));
}

// All rows of all channels are the same row.
Planes flat(std::uint8_t value, Shape shape, Canvases& canvases) {
  const Planes row = canvases.spare({1, {1, shape.size.width}});
  std::memset(row.data, value, static_cast<std::size_t>(shape.size.width));
  return {row.data, shape, 0, 0};
}

// ImageFilter.SMOOTH, which leaves the border as it is. Its sums are thirteenths, so they are never near a half.
Planes smoothed(const Planes& in, Canvases& canvases) {
  const auto [channels, size] = in.shape;
  const Planes out = canvases.spare(in.shape);
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 0; y < size.height; ++y) {
      const std::uint8_t* const row = in.row(channel, y);
      std::uint8_t* const to = out.row(channel, y);
      std::memcpy(to, row, static_cast<std::size_t>(size.width));
      if (y == 0 || y == size.height - 1) continue;
      const std::uint8_t* const above = row - in.row_stride;
      const std::uint8_t* const below = row + in.row_stride;
      for (int x = 1; x < size.width - 1; ++x) {
        const auto sum = static_cast<std::uint16_t>(above[x - 1] + above[x] + above[x + 1] + row[x - 1] + 5 * row[x] +
                                                    row[x + 1] + below[x - 1] + below[x] + below[x + 1] + 6);
        to[x] = static_cast<std::uint8_t>(sum / 13);
      }
    }
  }
  return out;
}

// What an enhancement gives with a factor of zero.
Planes degenerate(Enhance::Kind kind, const Planes& in, Canvases& canvases) {
  if (kind == Enhance::Kind::brightness) return flat(0, in.shape, canvases);
  if (kind == Enhance::Kind::contrast) return flat(rounded_mean(gray_beside(in, canvases)), in.shape, canvases);
  if (kind == Enhance::Kind::saturation) return repeated(gray_beside(in, canvases), in.shape.channels);
  return smoothed(in, canvases);
}

Histogram histogram(const Planes& in, int channel) {
  Histogram counts{};
  for (int y = 0; y < in.shape.size.height; ++y) {
    std::for_each_n(in.row(channel, y), in.shape.size.width, [&](std::uint8_t value) { ++counts[value]; });
  }
  return counts;
}

ToneTable tabulate(const auto& function) {
  ToneTable table{};
  for (std::size_t value = 0; value < 256; ++value) {
    table[value] = static_cast<std::uint8_t>(std::clamp<std::int64_t>(function(static_cast<int>(value)), 0, 255));
  }
  return table;
}

ToneTable tone_table(const Tone& tone, const Planes& in, int channel) {
  if (tone.kind == Tone::Kind::posterize) {
    const int dropped = 8 - std::clamp(static_cast<int>(tone.amount), 0, 8);
    return tabulate([&](int value) { return value >> dropped << dropped; });
  }
  if (tone.kind == Tone::Kind::solarize)
    return tabulate([&](int value) { return value < tone.amount ? value : 255 - value; });
  if (tone.kind == Tone::Kind::brighten_dark) {
    const int added = static_cast<int>(std::min(tone.amount, 255.0));
    return tabulate([&](int value) { return value < 128 ? value + added : value; });
  }
  const Histogram counts = histogram(in, channel);
  std::size_t lowest = 0;
  std::size_t highest = 255;
  while (counts[lowest] == 0) ++lowest;
  while (counts[highest] == 0) --highest;
  const std::int64_t step = (in.shape.size.area() - counts[highest]) / 255;
  if (tone.kind == Tone::Kind::autocontrast && lowest < highest) {
    const double scale = 255.0 / static_cast<double>(highest - lowest);
    const double offset = -static_cast<double>(lowest) * scale;
    return tabulate([&](int value) { return static_cast<int>(value * scale + offset); });
  }
  if (tone.kind == Tone::Kind::equalize && step != 0) {
    Histogram below{};
    std::exclusive_scan(counts.begin(), counts.end(), below.begin(), step / 2);
    return tabulate([&](int value) { return below[static_cast<std::size_t>(value)] / step; });
  }
  return tabulate([](int value) { return value; });
}

}  // namespace

Planes apply(const Grayscale& operation, const Planes& in, Canvases& canvases) {
  if (in.shape.channels == 1) return repeated(in, operation.channels);
  const Planes gray = canvases.next({1, in.shape.size});
  kernels().to_gray(in, gray);
  return repeated(gray, operation.channels);
}

Planes apply(const Enhance& operation, const Planes& in, Canvases& canvases) {
  const Planes out = canvases.next(in.shape);
  kernels().blend(degenerate(operation.kind, in, canvases), in, out, operation.factor);
  return out;
}

Planes apply(const ShiftHue& operation, const Planes& in, Canvases& canvases) {
  const Planes out = canvases.next(in.shape);
  kernels().shift_hue(in, out, operation.shift);
  return out;
}

Planes apply(const Tone& operation, const Planes& in, Canvases& canvases) {
  const auto [channels, size] = in.shape;
  const Planes out = canvases.next(in.shape);
  for (int channel = 0; channel < channels; ++channel) {
    const ToneTable table = tone_table(operation, in, channel);
    for (int y = 0; y < size.height; ++y) {
      std::transform(in.row(channel, y), in.row(channel, y) + size.width, out.row(channel, y),
                     [&](std::uint8_t value) { return table[value]; });
    }
  }
  return out;
}

}  // namespace spawnloader::vision
