// Padding, flips, and Pillow's affine and perspective transforms.
#include "vision/operations/geometry.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

namespace spawnloader::vision {
namespace {

// Where a place outside 0..length-1 takes its value from. A mirrored padding is shorter than the image.
int fold(int place, int length, PadMode mode) {
  const int repeat = mode == PadMode::symmetric ? 1 : 0;
  if (mode == PadMode::edge) return std::clamp(place, 0, length - 1);
  if (place < 0) return -place - repeat;
  return place < length ? place : 2 * (length - 1) - place + repeat;
}

Planes filled(Shape shape, Colour colour, Canvases& canvases) {
  const Planes out = canvases.next(shape);
  for (int channel = 0; channel < shape.channels; ++channel) {
    std::memset(out.row(channel, 0), colour[static_cast<std::size_t>(channel)],
                static_cast<std::size_t>(out.channel_stride));
  }
  return out;
}

// Without a rotation or a shear, Pillow adds up its steps as doubles.
void sample_scaled(const std::array<double, 6>& matrix, const Planes in, const Planes out) {
  const auto places = [](double start, double step, int length, int count) {
    std::vector<int> found(static_cast<std::size_t>(count));
    double place = start + step * 0.5;
    for (int& each : found) {
      each = place >= 0 && place < length ? static_cast<int>(place) : -1;
      place += step;
    }
    return found;
  };
  const std::vector<int> columns = places(matrix[2], matrix[0], in.shape.size.width, out.shape.size.width);
  const std::vector<int> rows = places(matrix[5], matrix[4], in.shape.size.height, out.shape.size.height);
  for (int channel = 0; channel < in.shape.channels; ++channel) {
    for (std::size_t y = 0; y < rows.size(); ++y) {
      if (rows[y] < 0) continue;
      const std::uint8_t* const from = in.row(channel, rows[y]);
      std::uint8_t* const to = out.row(channel, static_cast<int>(y));
      for (std::size_t x = 0; x < columns.size(); ++x) {
        if (columns[x] >= 0) to[x] = from[columns[x]];
      }
    }
  }
}

// Pillow steps through the source in 16.16 fixed point.
void sample_nearest(const std::array<double, 6>& matrix, const Planes in, const Planes out) {
  if (matrix[1] == 0 && matrix[3] == 0) return sample_scaled(matrix, in, out);
  const int channels = in.shape.channels;
  const Size source = in.shape.size;
  const Size size = out.shape.size;  // Clang 14 lets no lambda capture a structured binding.
  const auto fixed = [](double value) { return static_cast<std::int64_t>(std::floor(value * 65536.0 + 0.5)); };
  const auto reach = [&](std::size_t row) {
    return std::abs(matrix[row] * size.width) + std::abs(matrix[row + 1] * size.height) + std::abs(matrix[row + 2]);
  };
  if (!(reach(0) < 32000 && reach(3) < 32000)) throw Declined("the image is too large for fixed point");
  const std::int64_t x_step = fixed(matrix[0]);
  const std::int64_t y_step = fixed(matrix[3]);
  const auto is_inside = [source](std::int64_t x, std::int64_t y) {
    return x >= 0 && x >> 16 < source.width && y >= 0 && y >> 16 < source.height;
  };
  for (int y = 0; y < size.height; ++y) {
    const std::int64_t first_x = fixed(matrix[2] + matrix[0] * 0.5 + matrix[1] * 0.5) + y * fixed(matrix[1]);
    const std::int64_t first_y = fixed(matrix[5] + matrix[3] * 0.5 + matrix[4] * 0.5) + y * fixed(matrix[4]);
    // A row is a line in the source, so the pixels that lie inside are consecutive.
    int start = 0;
    int end = size.width;
    while (start < end && !is_inside(first_x + start * x_step, first_y + start * y_step)) ++start;
    while (start < end && !is_inside(first_x + (end - 1) * x_step, first_y + (end - 1) * y_step)) --end;
    std::int64_t from_x = first_x + start * x_step;
    std::int64_t from_y = first_y + start * y_step;
    std::uint8_t* const to = out.row(0, y);
    for (int x = start; x < end; ++x, from_x += x_step, from_y += y_step) {
      const std::uint8_t* const from = in.data + (from_y >> 16) * in.row_stride + (from_x >> 16);
      to[x] = *from;
      if (channels == 1) continue;
      to[x + out.channel_stride] = from[in.channel_stride];
      to[x + 2 * out.channel_stride] = from[2 * in.channel_stride];
    }
  }
}

// The same pixels, amid a border that repeats the edge, so that the kernel need not clamp any place.
Planes with_border(const Planes& in, Canvases& canvases) {
  const auto [channels, size] = in.shape;
  const Planes whole = canvases.spare({channels, {size.height + 2 * warp_border, size.width + 2 * warp_border}});
  if (whole.channel_stride > 1 << 30) throw Declined("the image is too large for 32-bit offsets");
  const Planes inner{whole.row(0, warp_border) + warp_border, in.shape, whole.channel_stride, whole.row_stride};
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = -warp_border; y < size.height + warp_border; ++y) {
      const std::uint8_t* const from = in.row(channel, std::clamp(y, 0, size.height - 1));
      std::uint8_t* const to = inner.row(channel, y);
      std::fill_n(to - warp_border, warp_border, from[0]);
      std::fill_n(std::copy_n(from, size.width, to), warp_border, from[size.width - 1]);
    }
  }
  return inner;
}

// Whether both of a place's numerators and its divisor may be zero at once.
bool may_be_singular(const std::array<double, 6>& matrix, double along_x, double along_y) {
  const auto [a, b, c, d, e, f] = matrix;
  double determinant = 0;
  double magnitude = 0;
  for (const double term : {a * e, b * f * along_x, c * d * along_y, -c * e * along_x, -b * d, -a * f * along_y}) {
    determinant += term;
    magnitude += std::abs(term);
  }
  return std::abs(determinant) <= 1e-9 * magnitude;
}

// What Pillow makes of a place that is not a number depends on its compiler. An infinite one is outside the image.
void check_places(const Warp& warp) {
  const auto is_moderate = [](double value) { return std::abs(value) < 1e100; };
  const auto [along_x, along_y] = warp.perspective.value_or(std::array<double, 2>{});
  const double least_divisor = 1 + std::min(along_x * warp.size.width, 0.0) + std::min(along_y * warp.size.height, 0.0);
  if (!std::ranges::all_of(warp.affine.matrix, is_moderate) || !is_moderate(along_x) || !is_moderate(along_y) ||
      (least_divisor < 1e-6 && may_be_singular(warp.affine.matrix, along_x, along_y))) {
    throw Declined("a transform may have places that are not numbers");
  }
}

}  // namespace

Box source_of(const Pad& pad, Size input, Box wanted) {
  if (pad.mode != PadMode::constant) return Box::whole(input);
  const int top = std::clamp(wanted.top - pad.top, 0, input.height - 1);
  const int left = std::clamp(wanted.left - pad.left, 0, input.width - 1);
  return {top, left, std::clamp(wanted.bottom() - pad.top, top + 1, input.height) - top,
          std::clamp(wanted.right() - pad.left, left + 1, input.width) - left};
}

Planes apply(const Pad& pad, Size input, Box wanted, const Planes& in, Canvases& canvases) {
  const Box held = source_of(pad, input, wanted);
  const Planes out = filled({in.shape.channels, wanted.size()}, pad.fill, canvases);
  const bool is_constant = pad.mode == PadMode::constant;
  const int shift = wanted.left - pad.left;  // From a column of the result to one of the input.
  const int start = std::clamp(-shift, 0, wanted.width);
  const int end = std::clamp(input.width - shift, start, wanted.width);
  for (int channel = 0; channel < in.shape.channels; ++channel) {
    for (int y = 0; y < wanted.height; ++y) {
      const int row = wanted.top + y - pad.top;
      if (is_constant && (row < 0 || row >= input.height)) continue;
      const std::uint8_t* const from =
          in.row(channel, is_constant ? row - held.top : fold(row, input.height, pad.mode));
      std::uint8_t* const to = out.row(channel, y);
      if (start < end)
        std::memcpy(to + start, from + (start + shift - held.left), static_cast<std::size_t>(end - start));
      if (is_constant) continue;
      for (int x = 0; x < start; ++x) to[x] = from[fold(x + shift, input.width, pad.mode)];
      for (int x = end; x < wanted.width; ++x) to[x] = from[fold(x + shift, input.width, pad.mode)];
    }
  }
  return out;
}

Planes apply(const Flip& operation, const Planes& in, Canvases& canvases) {
  const Planes out = canvases.next(in.shape);
  if (operation.horizontal) {
    kernels().mirror(in, out);
    return out;
  }
  const auto [channels, size] = in.shape;
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 0; y < size.height; ++y) {
      std::memcpy(out.row(channel, y), in.row(channel, size.height - 1 - y), static_cast<std::size_t>(size.width));
    }
  }
  return out;
}

Planes apply(const Warp& operation, const Planes& in, Canvases& canvases) {
  const auto& [matrix, filter, fill] = operation.affine;
  if (filter > Filter::bicubic) throw Declined("Pillow has no transform with this filter");
  check_places(operation);
  const Shape shape{in.shape.channels, operation.size};
  if (filter == Filter::nearest && !operation.perspective) {
    const Planes out = filled(shape, fill, canvases);
    sample_nearest(matrix, in, out);
    return out;
  }
  const Planes out = canvases.next(shape);
  kernels().warp(operation, with_border(in, canvases), out);
  return out;
}

}  // namespace spawnloader::vision
