// Pillow's colour arithmetic. Each value is rounded to float or double exactly where Pillow's is.
// kernels.cpp includes this once for each vector path, so it has no guard.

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

// The hue kernel needs doubles in places, so its floats and integers have only as many lanes.
using Doubles = hn::ScalableTag<double>;
using Floats = hn::Rebind<float, Doubles>;
using Ints = hn::Rebind<std::int32_t, Doubles>;
using FloatVector = hn::Vec<Floats>;
using DoubleVector = hn::Vec<Doubles>;

HWY_INLINE FloatVector single(float value) { return hn::Set(Floats(), value); }
HWY_INLINE DoubleVector wide(double value) { return hn::Set(Doubles(), value); }
HWY_INLINE DoubleVector widen(FloatVector values) { return hn::PromoteTo(Doubles(), values); }
HWY_INLINE FloatVector narrow(DoubleVector values) { return hn::DemoteTo(Floats(), values); }
HWY_INLINE FloatVector to_byte_scale(FloatVector share) { return narrow(hn::Floor(hn::Mul(widen(share), wide(255)))); }

HWY_INLINE FloatVector hue_of(FloatVector red, FloatVector green, FloatVector blue, FloatVector most,
                              FloatVector spread) {
  const auto is_red = hn::Eq(red, most);
  const auto is_green = hn::Eq(green, most);
  const auto start = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, single(2), single(4)));
  const auto before = hn::IfThenElse(is_red, blue, hn::IfThenElse(is_green, red, green));
  const auto after = hn::IfThenElse(is_red, green, hn::IfThenElse(is_green, blue, red));
  const auto ahead = widen(hn::Div(hn::Sub(most, before), spread));
  const auto behind = widen(hn::Div(hn::Sub(most, after), spread));
  const auto sixths = narrow(hn::Sub(hn::Add(widen(start), ahead), behind));
  const auto turns = hn::Add(hn::Div(widen(sixths), wide(6)), wide(1));
  return to_byte_scale(narrow(hn::Sub(turns, hn::Floor(turns))));
}

HWY_INLINE FloatVector dim(FloatVector value, DoubleVector loss) {
  return narrow(hn::Floor(hn::Add(hn::Mul(widen(value), hn::Sub(wide(1), loss)), wide(0.5))));
}

/// A channel is brightest in two sectors of the hue circle, falls in the next, is darkest in two, and then rises.
HWY_INLINE void store_channel(FloatVector sector, float first_bright, FloatVector most, FloatVector least,
                              FloatVector falling, FloatVector rising, std::uint8_t* to) {
  auto place = hn::Sub(sector, single(first_bright));
  place = hn::IfThenElse(hn::Lt(place, single(0)), hn::Add(place, single(6)), place);
  const auto late = hn::IfThenElse(hn::Lt(place, single(5)), least, rising);
  const auto value =
      hn::IfThenElse(hn::Lt(place, single(2)), most, hn::IfThenElse(hn::Eq(place, single(2)), falling, late));
  store_bytes(hn::ConvertTo(Ints(), value), Ints(), to);
}

void shift_hue(const Planes& in, const Planes& out, std::uint8_t shift) {
  const Size size = in.shape.size;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; x += static_cast<int>(hn::Lanes(Doubles()))) {
      const auto red = hn::ConvertTo(Floats(), load_bytes(Ints(), in.row(0, y) + x));
      const auto green = hn::ConvertTo(Floats(), load_bytes(Ints(), in.row(1, y) + x));
      const auto blue = hn::ConvertTo(Floats(), load_bytes(Ints(), in.row(2, y) + x));
      const auto most = hn::Max(red, hn::Max(green, blue));
      const auto spread = hn::Sub(most, hn::Min(red, hn::Min(green, blue)));
      // Grey has no saturation, so its hue does not matter. The divisors only have to be above zero.
      const auto saturation = hn::Div(to_byte_scale(hn::Div(spread, hn::Max(most, single(1)))), single(255));
      auto hue = hn::Add(hue_of(red, green, blue, most, hn::Max(spread, single(1))), single(shift));
      hue = hn::IfThenElse(hn::Lt(hue, single(256)), hue, hn::Sub(hue, single(256)));

      const auto sixths = hn::Mul(hue, single(6));
      auto sector = hn::Floor(hn::Mul(hn::Add(sixths, single(0.5F)), single(1.0F / 255)));
      const auto within = hn::Div(hn::Sub(sixths, hn::Mul(sector, single(255))), single(255));
      sector = hn::IfThenZeroElse(hn::Eq(sector, single(6)), sector);
      const auto least = dim(most, widen(saturation));
      const auto falling = dim(most, widen(hn::Mul(saturation, within)));
      const auto rising = dim(most, hn::Mul(widen(saturation), hn::Sub(wide(1), widen(within))));
      store_channel(sector, 5, most, least, falling, rising, out.row(0, y) + x);
      store_channel(sector, 1, most, least, falling, rising, out.row(1, y) + x);
      store_channel(sector, 3, most, least, falling, rising, out.row(2, y) + x);
    }
  }
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
