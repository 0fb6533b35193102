// The inner loops, which are built once for each vector path.
#pragma once

#include <cstddef>
#include <cstdint>

#include "vision/image.hpp"
#include "vision/kernels/huffman.hpp"
#include "vision/operations/operations.hpp"

namespace spawnloader::vision {

/// Resizing weights are fixed-point numbers with this many bits after the point, as in Pillow.
inline constexpr int weight_bits = 22;
/// A weight is held as two 16-bit numbers, `(high << low_bits) + low`, which a processor multiplies in pairs.
inline constexpr int low_bits = 11;
/// The stride of working rows is a multiple of this, and twice as much can be read after the last.
inline constexpr int widest_vector = 32;
/// The source of a warp has this many pixels beyond each side.
inline constexpr int warp_border = 2;

/// The weights of one pass of a resizing.
struct Taps {
  const std::int32_t* first;  ///< For each output, its first input.
  const std::int16_t* high;   ///< For each output, `stride` weights. Those after `count` are zero.
  const std::int16_t* low;
  int count;
  int stride;  ///< A multiple of 8.
  int outputs;
};

/// One window of weights, by row, and the strides of the floats that it passes over.
struct Convolution {
  const float* weights = nullptr;
  Size window;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
};

/// Unless it says otherwise, a kernel works on whole vectors, and its output must not overlap its input.
struct Kernels {
  /// Splits RGB pixels into three rows. It touches exactly `width` pixels.
  void (*split)(const std::uint8_t* from, std::uint8_t* to, std::ptrdiff_t channel_stride, int width);
  /// The reverse of `split`.
  void (*merge)(const std::uint8_t* from, std::ptrdiff_t channel_stride, std::uint8_t* to, int width);
  void (*mirror)(const Planes& in, const Planes& out);
  void (*resize_width)(const Planes& in, const Planes& out, const Taps& taps);
  void (*resize_height)(const Planes& in, const Planes& out, const Taps& taps);
  void (*to_gray)(const Planes& in, const Planes& out);
  /// `Image.blend(base, in, factor)`
  void (*blend)(const Planes& base, const Planes& in, const Planes& out, float factor);
  void (*shift_hue)(const Planes& in, const Planes& out, std::uint8_t shift);
  void (*warp)(const Warp& operation, const Planes& in, const Planes& out);
  /// It writes exactly `length` results, for the windows that start at consecutive floats.
  void (*convolve_row)(const Convolution& work, const float* in, float* out, std::ptrdiff_t length);
  /// Undoes one of PNG's five filters on a row. It touches exactly `size` bytes of each of the three.
  void (*unfilter)(int filter, const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to,
                   std::ptrdiff_t size, int pixel_size);
  /// Reads the coefficients of a JPEG block into `out`, which is zeroed. Returns false for damaged data.
  bool (*read_block)(BitReader& reader, const HuffmanTable& dc, const HuffmanTable& ac, std::uint16_t& last_dc,
                     std::int16_t* out);
  /// The same, but it does not use `out`.
  decltype(read_block) skip_block;
};

/// Those of the vector path in use.
const Kernels& kernels() noexcept;

extern const Kernels avx2_kernels;
extern const Kernels sse4_kernels;
extern const Kernels plain_kernels;

}  // namespace spawnloader::vision
