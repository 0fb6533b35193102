// Pillow's colour arithmetic, to the bit.
// path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Integers>
HWY_INLINE hn::Vec<Integers> load_bytes(Integers tag, const std::uint8_t* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<std::uint8_t, Integers>(), from));
}

/// Clamps to 0..255.
template <class Integers>
HWY_INLINE void store_bytes(hn::Vec<Integers> values, Integers, std::uint8_t* to) {
  const hn::Rebind<std::uint8_t, Integers> bytes;
  hn::StoreU(hn::DemoteTo(bytes, values), bytes, to);
}

void to_gray(const Planes& in, const Planes& out) {
  const hn::ScalableTag<std::int32_t> ints;
  const Size size = in.shape.size;
  for (int y = 0; y < size.height; ++y) {
    const std::uint8_t* const red = in.row(0, y);
    const std::uint8_t* const green = in.row(1, y);
    const std::uint8_t* const blue = in.row(2, y);
    std::uint8_t* const to = out.row(0, y);
    for (int x = 0; x < size.width; x += static_cast<int>(hn::Lanes(ints))) {
      auto sum = hn::Add(hn::Mul(load_bytes(ints, red + x), hn::Set(ints, 19595)), hn::Set(ints, 0x8000));
      sum = hn::Add(hn::Mul(load_bytes(ints, green + x), hn::Set(ints, 38470)), sum);
      sum = hn::Add(hn::Mul(load_bytes(ints, blue + x), hn::Set(ints, 7471)), sum);
      store_bytes(hn::ShiftRight<16>(sum), ints, to + x);
    }
  }
}

void blend(const Planes& base, const Planes& in, const Planes& out, float factor) {
  const hn::ScalableTag<std::int32_t> ints;
  const hn::ScalableTag<float> floats;
  const auto [channels, size] = in.shape;
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 0; y < size.height; ++y) {
      const std::uint8_t* const starts = base.row(channel, y);
      const std::uint8_t* const ends = in.row(channel, y);
      std::uint8_t* const to = out.row(channel, y);
      for (int x = 0; x < size.width; x += static_cast<int>(hn::Lanes(ints))) {
        const auto start = hn::ConvertTo(floats, load_bytes(ints, starts + x));
        const auto distance = hn::Sub(hn::ConvertTo(floats, load_bytes(ints, ends + x)), start);
        const auto mixed = hn::Add(start, hn::Mul(hn::Set(floats, factor), distance));
        store_bytes(hn::ConvertTo(ints, hn::Min(mixed, hn::Set(floats, 255.0F))), ints, to + x);
      }
    }
  }
}

// Pillow converts to HSV and back partly in doubles. These formulas need only floats, and give its bytes for each of
// the 2^24 inputs of either conversion.
using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<std::int32_t>;
using FloatVector = hn::Vec<Floats>;

HWY_INLINE FloatVector all(float value) { return hn::Set(Floats(), value); }
HWY_INLINE FloatVector load_floats(const std::uint8_t* from) {
  return hn::ConvertTo(Floats(), load_bytes(Ints(), from));
}

/// `floor(share * 255)`, as if the product were not rounded.
HWY_INLINE FloatVector to_byte_scale(FloatVector share) {
  const auto rounded = hn::Floor(hn::Mul(share, all(255)));
  const auto is_too_high = hn::Lt(hn::Sub(hn::Mul(share, all(256)), rounded), share);
  return hn::Sub(rounded, hn::IfThenElseZero(is_too_high, all(1)));
}

HWY_INLINE FloatVector hue_of(FloatVector red, FloatVector green, FloatVector blue, FloatVector most,
                              FloatVector spread) {
  const auto is_red = hn::Eq(red, most);
  const auto is_green = hn::Eq(green, most);
  const auto start = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, all(2), all(4)));
  const auto before = hn::IfThenElse(is_red, blue, hn::IfThenElse(is_green, red, green));
  const auto after = hn::IfThenElse(is_red, green, hn::IfThenElse(is_green, blue, red));
  const auto gap = hn::Div(hn::Sub(most, hn::Max(before, after)), spread);
  const auto sixths =
      hn::IfThenElse(hn::Lt(before, after), hn::Sub(hn::Add(start, all(1)), gap), hn::Add(hn::Sub(start, all(1)), gap));
  return to_byte_scale(hn::Add(hn::Div(sixths, all(6)), hn::IfThenElseZero(hn::Lt(sixths, all(0)), all(1))));
}

/// A channel is brightest in two sectors of the hue circle, falls in the next, is darkest in two, and then rises.
/// `place` is the distance from the middle of its bright part, in 255ths of a sector.
HWY_INLINE void store_channel(FloatVector place, FloatVector most, FloatVector range, std::uint8_t* to) {
  const auto distance = hn::Min(hn::Abs(place), hn::Sub(all(6 * 255), hn::Abs(place)));
  const auto darkness = hn::Min(hn::Max(hn::Sub(distance, all(255)), all(0)), all(255));
  const auto loss = hn::Floor(hn::Add(hn::Div(hn::Mul(range, darkness), all(255 * 255)), all(0.5F)));
  store_bytes(hn::ConvertTo(Ints(), hn::Sub(most, loss)), Ints(), to);
}

void shift_hue(const Planes& input, const Planes& output, std::uint8_t shift) {
  const Planes in = input;  // As copies, they are not read again after each store.
  const Planes out = output;
  const Size size = in.shape.size;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; x += static_cast<int>(hn::Lanes(Floats()))) {
      const auto red = load_floats(in.row(0, y) + x);
      const auto green = load_floats(in.row(1, y) + x);
      const auto blue = load_floats(in.row(2, y) + x);
      const auto most = hn::Max(red, hn::Max(green, blue));
      const auto spread = hn::Sub(most, hn::Min(red, hn::Min(green, blue)));
      // Grey has no saturation, so its hue does not matter. The divisors only have to be above zero.
      const auto range = hn::Mul(most, to_byte_scale(hn::Div(spread, hn::Max(most, all(1)))));
      const auto hue = hn::Add(hue_of(red, green, blue, most, hn::Max(spread, all(1))), all(shift));
      const auto place = hn::Mul(hn::IfThenElse(hn::Lt(hue, all(256)), hue, hn::Sub(hue, all(256))), all(6));
      store_channel(place, most, range, out.row(0, y) + x);
      store_channel(hn::Sub(place, all(2 * 255)), most, range, out.row(1, y) + x);
      store_channel(hn::Sub(place, all(4 * 255)), most, range, out.row(2, y) + x);
    }
  }
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
