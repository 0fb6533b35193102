// Undoes the filters of PNG's rows. path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

enum PngFilter { png_none, png_sub, png_up, png_average, png_paeth };

template <int Filter>
HWY_INLINE int predict(int left, int above, int corner) {
  if (Filter == png_sub) return left;
  if (Filter == png_average) return (left + above) / 2;
  const int to_left = std::abs(above - corner);
  const int to_above = std::abs(left - corner);
  const int to_corner = std::abs(left + above - 2 * corner);
  const int other = to_above <= to_corner ? above : corner;
  return to_left <= std::min(to_above, to_corner) ? left : other;
}

#if HWY_TARGET != HWY_SCALAR

/// Does the samples of a pixel side by side. Returns how many bytes it has done, since it reads four at a time.
template <int Filter>
std::ptrdiff_t unfilter_pixels(const std::uint8_t* from, const std::uint8_t* above_row, std::uint8_t* to,
                               std::ptrdiff_t size, int pixel_size) {
  const hn::FixedTag<std::int16_t, 4> shorts;
  const hn::Rebind<std::uint8_t, decltype(shorts)> bytes;
  auto left = hn::Zero(shorts), corner = left;
  std::ptrdiff_t done = 0;
  for (; done + 4 <= size; done += pixel_size) {
    const auto above = hn::PromoteTo(shorts, hn::LoadU(bytes, above_row + done));
    auto predicted = left;
    if (Filter == png_average) predicted = hn::ShiftRight<1>(hn::Add(left, above));
    if (Filter == png_paeth) {
      // Paeth's choice, rearranged so that few steps depend on the pixel before.
      const auto threshold = hn::Sub(hn::Sub(hn::Add(corner, hn::Add(corner, corner)), above), left);
      const auto low = hn::Min(left, above);
      const auto high = hn::Max(left, above);
      predicted = hn::IfThenElse(hn::Gt(threshold, low), hn::IfThenElse(hn::Gt(high, threshold), corner, low), high);
    }
    const auto sum = hn::Add(hn::BitCast(hn::Repartition<std::uint8_t, decltype(shorts)>(), predicted),
                             hn::BitCast(hn::Repartition<std::uint8_t, decltype(shorts)>(),
                                         hn::PromoteTo(shorts, hn::LoadU(bytes, from + done))));
    left = hn::BitCast(shorts, sum);  // As bytes, the sums wrap around and the upper halves stay zero.
    corner = above;
    hn::StoreU(hn::DemoteTo(bytes, left), bytes, to + done);
  }
  return done;
}

#endif

template <int Filter>
void unfilter_by(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to, std::ptrdiff_t size,
                 int pixel_size) {
  std::ptrdiff_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  if (pixel_size <= 4) done = unfilter_pixels<Filter>(from, above, to, size, pixel_size);
#endif
  for (; done < size; ++done) {
    const std::ptrdiff_t before = done - pixel_size;
    const int predicted = predict<Filter>(before < 0 ? 0 : to[before], above[done], before < 0 ? 0 : above[before]);
    to[done] = static_cast<std::uint8_t>(from[done] + predicted);
  }
}

void unfilter(int filter, const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to, std::ptrdiff_t size,
              int pixel_size) {
  if (filter == png_sub) return unfilter_by<png_sub>(from, above, to, size, pixel_size);
  if (filter == png_average) return unfilter_by<png_average>(from, above, to, size, pixel_size);
  if (filter == png_paeth) return unfilter_by<png_paeth>(from, above, to, size, pixel_size);
  if (filter == png_none) {
    std::memcpy(to, from, static_cast<std::size_t>(size));
    return;
  }
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto lanes = static_cast<std::ptrdiff_t>(hn::Lanes(bytes));
  std::ptrdiff_t done = 0;
  for (; done + lanes <= size; done += lanes) {
    hn::StoreU(hn::Add(hn::LoadU(bytes, from + done), hn::LoadU(bytes, above + done)), bytes, to + done);
  }
  for (; done < size; ++done) to[done] = static_cast<std::uint8_t>(from[done] + above[done]);
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
