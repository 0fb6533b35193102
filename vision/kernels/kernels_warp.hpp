// The kernel of `Image.transform`, with Pillow's arithmetic in doubles. path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using Words = hn::Rebind<std::int32_t, Doubles>;
using DoubleVector = hn::Vec<Doubles>;

/// For each pixel of one row of the result: where it is in the source.
struct WarpRow {
  explicit WarpRow(std::size_t width) : length(width), offsets(width), across(width), down(width), words(4 * width) {}

  std::size_t length;                 ///< A multiple of the widest vector.
  std::vector<std::int32_t> offsets;  ///< Of the pixel above and to the left of the place.
  std::vector<double> across;         ///< The shares of a pixel from there. This one is negative outside the source.
  std::vector<double> down;
  std::vector<std::int32_t> words;  ///< Four neighbours from each of up to four rows.
};

HWY_INLINE DoubleVector on_line(DoubleVector x, double slope, double from_y, double offset) {
  return hn::Add(hn::Add(hn::Mul(hn::Set(Doubles(), slope), x), hn::Set(Doubles(), from_y)),
                 hn::Set(Doubles(), offset));
}

void locate_row(const Warp& warp, const Planes& in, int y, WarpRow& row) {
  const Doubles d;
  const auto& matrix = warp.affine.matrix;
  const double middle = y + 0.5;
  const auto zero = hn::Zero(d);
  const auto half = hn::Set(d, warp.affine.filter == Filter::nearest ? 0.0 : 0.5);
  auto x = hn::Add(hn::Iota(d, 0), hn::Set(d, 0.5));
  for (std::size_t i = 0; i < row.length; i += hn::Lanes(d)) {
    auto from_x = on_line(x, matrix[0], matrix[1] * middle, matrix[2]);
    auto from_y = on_line(x, matrix[3], matrix[4] * middle, matrix[5]);
    if (warp.perspective) {
      const auto divisor = on_line(x, (*warp.perspective)[0], (*warp.perspective)[1] * middle, 1);
      from_x = hn::Div(from_x, divisor);
      from_y = hn::Div(from_y, divisor);
    }
    const auto inside = hn::And(hn::And(hn::Ge(from_x, zero), hn::Lt(from_x, hn::Set(d, in.shape.size.width))),
                                hn::And(hn::Ge(from_y, zero), hn::Lt(from_y, hn::Set(d, in.shape.size.height))));
    from_x = hn::IfThenElseZero(inside, hn::Sub(from_x, half));
    from_y = hn::IfThenElseZero(inside, hn::Sub(from_y, half));
    const auto left = hn::Floor(from_x);
    const auto top = hn::Floor(from_y);
    const auto offset = hn::Add(hn::Mul(top, hn::Set(d, static_cast<double>(in.row_stride))), left);
    hn::StoreU(hn::DemoteTo(Words(), offset), Words(), &row.offsets[i]);
    hn::StoreU(hn::IfThenElse(inside, hn::Sub(from_x, left), hn::Set(d, -1.0)), d, &row.across[i]);
    hn::StoreU(hn::Sub(from_y, top), d, &row.down[i]);
    x = hn::Add(x, hn::Set(d, static_cast<double>(hn::Lanes(d))));
  }
}

template <int Place>
HWY_INLINE DoubleVector byte_of(hn::Vec<Words> words) {
  return hn::PromoteTo(Doubles(), hn::And(hn::ShiftRight<8 * Place>(words), hn::Set(Words(), 255)));
}

HWY_INLINE DoubleVector linear(DoubleVector left, DoubleVector right, DoubleVector share) {
  return hn::Add(left, hn::Mul(hn::Sub(right, left), share));
}

HWY_INLINE DoubleVector cubic(DoubleVector before, DoubleVector left, DoubleVector right, DoubleVector after,
                              DoubleVector share) {
  const auto step = hn::Sub(before, left);
  const auto square = hn::Sub(hn::Add(hn::Add(step, step), right), after);
  const auto cube = hn::Add(hn::Sub(hn::Sub(left, before), right), after);
  const auto inner = hn::Mul(share, hn::Add(square, hn::Mul(share, cube)));
  return hn::Add(left, hn::Mul(share, hn::Add(hn::Sub(right, before), inner)));
}

template <int Side>
HWY_INLINE DoubleVector along_row(const std::int32_t* words, DoubleVector share) {
  const auto four = hn::LoadU(Words(), words);
  if constexpr (Side == 1) return byte_of<0>(four);
  if constexpr (Side == 2) return linear(byte_of<0>(four), byte_of<1>(four), share);
  return cubic(byte_of<0>(four), byte_of<1>(four), byte_of<2>(four), byte_of<3>(four), share);
}

/// Interpolates in a square of `Side` pixels.
template <int Side>
void sample_row(const std::uint8_t* plane, std::ptrdiff_t stride, std::uint8_t fill, WarpRow& row, std::uint8_t* to) {
  const Doubles d;
  const std::size_t length = row.length;
  const std::int32_t* const offsets = row.offsets.data();
  std::int32_t* const words = row.words.data();
  // Plain loads, because many processors have had their gather instructions slowed by a security fix.
  const std::uint8_t* corner = plane - (Side == 4 ? stride + 1 : 0);
  for (std::size_t line = 0; line < Side; ++line, corner += stride) {
    for (std::size_t x = 0; x < length; ++x) std::memcpy(words + line * length + x, corner + offsets[x], 4);
  }
  for (std::size_t x = 0; x < length; x += hn::Lanes(d)) {
    const auto across = hn::LoadU(d, &row.across[x]);
    const auto down = hn::LoadU(d, &row.down[x]);
    auto value = along_row<Side>(words + x, across);
    if constexpr (Side == 2) value = linear(value, along_row<Side>(words + length + x, across), down);
    if constexpr (Side == 4) {
      value = cubic(value, along_row<Side>(words + length + x, across), along_row<Side>(words + 2 * length + x, across),
                    along_row<Side>(words + 3 * length + x, across), down);
    }
    value = hn::IfThenElse(hn::Lt(across, hn::Zero(d)), hn::Set(d, fill), value);
    hn::StoreU(hn::DemoteTo(Words(), value), Words(), words + x);
  }
  const hn::ScalableTag<std::int32_t> all;
  const hn::Rebind<std::uint8_t, decltype(all)> bytes;
  for (std::size_t x = 0; x < length; x += hn::Lanes(all)) {
    hn::StoreU(hn::DemoteTo(bytes, hn::LoadU(all, words + x)), bytes, to + x);  // It saturates.
  }
}

void warp(const Warp& operation, const Planes& in, const Planes& out) {
  const Filter filter = operation.affine.filter;
  const auto sample = filter == Filter::nearest    ? sample_row<1>
                      : filter == Filter::bilinear ? sample_row<2>
                                                   : sample_row<4>;
  WarpRow row(static_cast<std::size_t>(out.row_stride));
  for (int y = 0; y < out.shape.size.height; ++y) {
    locate_row(operation, in, y, row);
    for (int channel = 0; channel < in.shape.channels; ++channel) {
      const std::uint8_t fill = operation.affine.fill[static_cast<std::size_t>(channel)];
      sample(in.row(channel, 0), in.row_stride, fill, row, out.row(channel, y));
    }
  }
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
