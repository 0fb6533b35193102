// The kernel of `GaussianBlur`. path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Makes one vector of results at each of the places. Each sum waits for its last term, so several hide that wait.
template <class Floats, class... Place>
HWY_INLINE void convolve_at(Floats d, const Convolution& work, const float* in, float* out, Place... places) {
  std::array<hn::Vec<Floats>, sizeof...(Place)> sums;
  for (auto& sum : sums) sum = hn::Zero(d);
  const float* weights = work.weights;
  for (int y = 0; y < work.window.height; ++y, in += work.row_stride) {
    for (std::ptrdiff_t x = 0; x < work.window.width; ++x) {
      const auto weight = hn::Set(d, *weights++);
      const float* const from = in + x * work.column_stride;
      std::size_t i = 0;
      ((sums[i] = hn::MulAdd(hn::LoadU(d, from + places), weight, sums[i]), ++i), ...);
    }
  }
  std::size_t i = 0;
  (hn::StoreU(sums[i++], d, out + places), ...);
}

void convolve_row(const Convolution& work, const float* in, float* out, std::ptrdiff_t length) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<std::ptrdiff_t>(hn::Lanes(d));
  if (length < 7 * lanes) {
    for (std::ptrdiff_t x = 0; x < length; ++x) convolve_at(hn::CappedTag<float, 1>(), work, in, out, x);
    return;
  }
  for (std::ptrdiff_t next = 0; next < length; next += 7 * lanes) {
    const std::ptrdiff_t x = std::min(next, length - 7 * lanes);  // The last group overlaps the one before.
    convolve_at(d, work, in + x, out + x, 0, lanes, 2 * lanes, 3 * lanes, 4 * lanes, 5 * lanes, 6 * lanes);
  }
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
