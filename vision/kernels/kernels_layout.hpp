// The kernels that only move bytes. path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void split(const std::uint8_t* from, std::uint8_t* to, std::ptrdiff_t channel_stride, int width) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto lanes = static_cast<int>(hn::Lanes(bytes));
  if (width < lanes) {
    for (int x = 0; x < width; ++x) {
      for (int channel = 0; channel < 3; ++channel) to[channel * channel_stride + x] = from[3 * x + channel];
    }
    return;
  }
  for (int next = 0; next < width; next += lanes) {
    const int x = std::min(next, width - lanes);  // The last vector overlaps the one before.
    hn::Vec<decltype(bytes)> red, green, blue;
    hn::LoadInterleaved3(bytes, from + 3 * x, red, green, blue);
    hn::StoreU(red, bytes, to + x);
    hn::StoreU(green, bytes, to + channel_stride + x);
    hn::StoreU(blue, bytes, to + 2 * channel_stride + x);
  }
}

void merge(const std::uint8_t* from, std::ptrdiff_t channel_stride, std::uint8_t* to, int width) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto lanes = static_cast<int>(hn::Lanes(bytes));
  if (width < lanes) {
    for (int x = 0; x < width; ++x) {
      for (int channel = 0; channel < 3; ++channel) to[3 * x + channel] = from[channel * channel_stride + x];
    }
    return;
  }
  for (int next = 0; next < width; next += lanes) {
    const int x = std::min(next, width - lanes);
    hn::StoreInterleaved3(hn::LoadU(bytes, from + x), hn::LoadU(bytes, from + channel_stride + x),
                          hn::LoadU(bytes, from + 2 * channel_stride + x), bytes, to + 3 * x);
  }
}

void mirror_row(const std::uint8_t* from, std::uint8_t* to, int width) {
#if HWY_TARGET != HWY_SCALAR
  if (width >= 16) {
    const hn::Full128<std::uint8_t> bytes;
    const auto backwards = hn::Sub(hn::Set(bytes, 15), hn::Iota(bytes, 0));
    for (int next = 0; next < width; next += 16) {
      const int x = std::min(next, width - 16);
      hn::StoreU(hn::TableLookupBytes(hn::LoadU(bytes, from + width - 16 - x), backwards), bytes, to + x);
    }
    return;
  }
#endif
  std::reverse_copy(from, from + width, to);
}

void mirror(const Planes& in, const Planes& out) {
  const auto [channels, size] = in.shape;
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 0; y < size.height; ++y) mirror_row(in.row(channel, y), out.row(channel, y), size.width);
  }
}

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
