// Padding, flips, and Pillow's affine transform.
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
  const auto places = [](double start, double step, int length) {
    std::vector<int> found(static_cast<std::size_t>(length));
    double place = start + step * 0.5;
    for (int& each : found) {
      each = place >= 0 && place < length ? static_cast<int>(place) : -1;
      place += step;
    }
    return found;
  };
  const std::vector<int> columns = places(matrix[2], matrix[0], in.shape.size.width);
  const std::vector<int> rows = places(matrix[5], matrix[4], in.shape.size.height);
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
  const Size size = in.shape.size;  // Clang 14 lets no lambda capture a structured binding.
  const auto fixed = [](double value) { return static_cast<std::int64_t>(std::floor(value * 65536.0 + 0.5)); };
  const auto reach = [&](std::size_t row) {
    return std::abs(matrix[row] * size.width) + std::abs(matrix[row + 1] * size.height) + std::abs(matrix[row + 2]);
  };
  if (!(reach(0) < 32000 && reach(3) < 32000)) throw Declined("the image is too large for fixed point");
  const std::int64_t x_step = fixed(matrix[0]);
  const std::int64_t y_step = fixed(matrix[3]);
  for (int y = 0; y < size.height; ++y) {
    std::int64_t from_x = fixed(matrix[2] + matrix[0] * 0.5 + matrix[1] * 0.5) + y * fixed(matrix[1]);
    std::int64_t from_y = fixed(matrix[5] + matrix[3] * 0.5 + matrix[4] * 0.5) + y * fixed(matrix[4]);
    for (int x = 0; x < size.width; ++x, from_x += x_step, from_y += y_step) {
      const auto column = static_cast<int>(from_x >> 16);
      const auto row = static_cast<int>(from_y >> 16);
      if (column < 0 || column >= size.width || row < 0 || row >= size.height) continue;
      for (int channel = 0; channel < channels; ++channel) out.row(channel, y)[x] = in.row(channel, row)[column];
    }
  }
}

double interpolate(const std::array<double, 2>& values, double share) {
  return values[0] + (values[1] - values[0]) * share;
}

double interpolate(const std::array<double, 4>& values, double share) {
  const auto [before, left, right, after] = values;
  const double square = 2 * (before - left) + right - after;
  const double cube = -before + left - right + after;
  return left + share * (-before + right + share * (square + share * cube));
}

/// Interpolates in a square of `Side` pixels, whose places are clamped to the image.
template <std::size_t Side>
void sample_smoothly(const std::array<double, 6>& matrix, const Planes in, const Planes out) {
  const auto [channels, size] = in.shape;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      double from_x = matrix[0] * (x + 0.5) + matrix[1] * (y + 0.5) + matrix[2];
      double from_y = matrix[3] * (x + 0.5) + matrix[4] * (y + 0.5) + matrix[5];
      if (!(from_x >= 0 && from_x < size.width && from_y >= 0 && from_y < size.height)) continue;
      from_x -= 0.5;
      from_y -= 0.5;
      const int left = from_x < 0 ? -1 : static_cast<int>(from_x);
      const int top = from_y < 0 ? -1 : static_cast<int>(from_y);
      std::array<int, Side> columns{}, rows{};
      for (std::size_t i = 0; i < Side; ++i) {
        const int offset = static_cast<int>(i) + 1 - static_cast<int>(Side / 2);
        columns[i] = std::clamp(left + offset, 0, size.width - 1);
        rows[i] = std::clamp(top + offset, 0, size.height - 1);
      }
      for (int channel = 0; channel < channels; ++channel) {
        std::array<double, Side> across{}, down{};
        for (std::size_t i = 0; i < Side; ++i) {
          for (std::size_t j = 0; j < Side; ++j) across[j] = in.row(channel, rows[i])[columns[j]];
          down[i] = interpolate(across, from_x - left);
        }
        out.row(channel, y)[x] =
            static_cast<std::uint8_t>(std::clamp(static_cast<int>(interpolate(down, from_y - top)), 0, 255));
      }
    }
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

Planes apply(const Affine& operation, const Planes& in, Canvases& canvases) {
  if (operation.filter > Filter::bicubic) throw Declined("Pillow has no affine transform with this filter");
  const Planes out = filled(in.shape, operation.fill, canvases);
  if (operation.filter == Filter::nearest) sample_nearest(operation.matrix, in, out);
  if (operation.filter == Filter::bilinear) sample_smoothly<2>(operation.matrix, in, out);
  if (operation.filter == Filter::bicubic) sample_smoothly<4>(operation.matrix, in, out);
  return out;
}

}  // namespace spawnloader::vision
