// The two passes of a resizing. Sums are exact in 32 bits, so every path gives Pillow's bytes.
// path.hpp includes this.
#pragma once

HWY_BEFORE_NAMESPACE();
namespace spawnloader::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::int32_t one_half = 1 << (weight_bits - 1);

HWY_INLINE std::uint8_t to_byte(std::int32_t sum) {
  return static_cast<std::uint8_t>(std::clamp((sum + one_half) >> weight_bits, 0, 255));
}

#if HWY_TARGET == HWY_SCALAR

std::uint8_t weigh(const std::uint8_t* from, std::ptrdiff_t step, const Taps& taps, int output) {
  std::int32_t sum = 0;
  for (int tap = 0; tap < taps.count; ++tap) {
    const int place = output * taps.stride + tap;
    sum += from[(taps.first[output] + tap) * step] * (taps.high[place] * (1 << low_bits) + taps.low[place]);
  }
  return to_byte(sum);
}

void resize_width(const Planes& in, const Planes& out, const Taps& taps) {
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < out.shape.size.height; ++y) {
      for (int x = 0; x < taps.outputs; ++x) out.row(channel, y)[x] = weigh(in.row(channel, y), 1, taps, x);
    }
  }
}

void resize_height(const Planes& in, const Planes& out, const Taps& taps) {
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < taps.outputs; ++y) {
      for (int x = 0; x < out.shape.size.width; ++x) {
        out.row(channel, y)[x] = weigh(in.row(channel, 0) + x, in.row_stride, taps, y);
      }
    }
  }
}

#else

using Bytes = hn::ScalableTag<std::uint8_t>;
using Shorts = hn::ScalableTag<std::int16_t>;
using Sums = hn::ScalableTag<std::int32_t>;
constexpr int sum_lanes = HWY_LANES(std::int32_t);

/// Adds to each sum the products of two neighbouring values with their weights.
template <class Tag, class Values>
HWY_INLINE hn::Vec<Tag> add_pairs(Tag tag, hn::Vec<Tag> sums, Values values, Values weights) {
  auto unused = hn::Zero(tag);  // On x86 all of the result is in the first vector.
  return hn::ReorderWidenMulAccumulate(tag, values, weights, sums, unused);
}

HWY_INLINE hn::Vec<Sums> join(hn::Vec<Sums> high, hn::Vec<Sums> low) {
  return hn::ShiftRight<weight_bits>(hn::Add(hn::ShiftLeft<low_bits>(high), low));
}

HWY_INLINE hn::Vec<Shorts> repeat_pair(const std::int16_t* pair) {
  std::int32_t both = 0;
  std::memcpy(&both, pair, sizeof both);
  return hn::BitCast(Shorts(), hn::Set(Sums(), both));
}

/// `Pairs` is the number of pairs of taps, or 0 for any.
template <int Pairs>
void resize_height_by(const Planes in, const Planes out, const Taps taps) {
  const hn::Rebind<std::uint8_t, Shorts> bytes;
  const int pairs = Pairs != 0 ? Pairs : (taps.count + 1) / 2;
  // An odd last tap is paired with itself and a weight of zero, because the next row may not exist.
  const std::ptrdiff_t last_step = taps.count % 2 == 0 ? in.row_stride : 0;
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < taps.outputs; ++y) {
      const std::uint8_t* const from = in.row(channel, taps.first[y]);
      std::uint8_t* const to = out.row(channel, y);
      for (int x = 0; x < out.shape.size.width; x += 2 * sum_lanes) {
        auto left_high = hn::Zero(Sums()), right_high = left_high;
        auto left_low = hn::Set(Sums(), one_half), right_low = left_low;
        for (int pair = 0; pair < pairs; ++pair) {
          const std::uint8_t* const row = from + 2 * pair * in.row_stride + x;
          const auto upper = hn::PromoteTo(Shorts(), hn::LoadU(bytes, row));
          const auto lower =
              hn::PromoteTo(Shorts(), hn::LoadU(bytes, row + (pair + 1 < pairs ? in.row_stride : last_step)));
          const auto left = hn::InterleaveLower(Shorts(), upper, lower);
          const auto right = hn::InterleaveUpper(Shorts(), upper, lower);
          const auto high = repeat_pair(taps.high + y * taps.stride + 2 * pair);
          const auto low = repeat_pair(taps.low + y * taps.stride + 2 * pair);
          left_high = add_pairs(Sums(), left_high, left, high);
          left_low = add_pairs(Sums(), left_low, left, low);
          right_high = add_pairs(Sums(), right_high, right, high);
          right_low = add_pairs(Sums(), right_low, right, low);
        }
        // On x86 this packs each 128-bit block by itself, which undoes the interleaving.
        const auto packed = hn::ReorderDemote2To(Shorts(), join(left_high, left_low), join(right_high, right_low));
        hn::StoreU(hn::DemoteTo(bytes, packed), bytes, to + x);
      }
    }
  }
}

void resize_height(const Planes& in, const Planes& out, const Taps& taps) {
  if (taps.count <= 2) return resize_height_by<1>(in, out, taps);
  if (taps.count <= 4) return resize_height_by<2>(in, out, taps);
  resize_height_by<0>(in, out, taps);
}

/// For strong shrinking, where each output has many taps: one dot product at a time.
void resize_width_singly(const Planes in, const Planes out, const Taps taps) {
  const hn::Full128<std::int16_t> shorts;
  const hn::Full128<std::int32_t> sums;
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < out.shape.size.height; ++y) {
      for (int x = 0; x < taps.outputs; ++x) {
        const std::uint8_t* const from = in.row(channel, y) + taps.first[x];
        auto high = hn::Zero(sums), low = high;
        for (int tap = 0; tap < taps.count; tap += 8) {
          const auto values = hn::PromoteTo(shorts, hn::LoadU(hn::Full64<std::uint8_t>(), from + tap));
          high = add_pairs(sums, high, values, hn::LoadU(shorts, taps.high + x * taps.stride + tap));
          low = add_pairs(sums, low, values, hn::LoadU(shorts, taps.low + x * taps.stride + tap));
        }
        out.row(channel, y)[x] =
            to_byte(hn::GetLane(hn::SumOfLanes(sums, hn::Add(hn::ShiftLeft<low_bits>(high), low))));
      }
    }
  }
}

/// The taps of a vector of outputs. Each four outputs take their inputs from one window of 16 bytes.
struct Group {
  std::int32_t windows[sum_lanes / 4];
  std::uint8_t picks[4 * sum_lanes];  // A shuffle that gives each output its first two inputs, as 16-bit numbers.
};

/// Returns false if four outputs reach too far for a window. The weights are by group, pair, half and output.
bool make_groups(const Taps& taps, std::vector<Group>& groups, std::vector<std::int16_t>& weights) {
  const int pairs = (taps.count + 1) / 2;
  groups.resize(static_cast<std::size_t>((taps.outputs + sum_lanes - 1) / sum_lanes));
  weights.resize(groups.size() * static_cast<std::size_t>(pairs) * 4 * sum_lanes);
  std::int16_t* group_weights = weights.data();
  int next = 0;
  for (Group& group : groups) {
    for (int lane = 0; lane < sum_lanes; ++lane) {
      const int output = std::min(next++, taps.outputs - 1);
      if (lane % 4 == 0) group.windows[lane / 4] = taps.first[output];
      const int offset = taps.first[output] - group.windows[lane / 4];
      if (offset > 14) return false;
      const std::uint32_t picks = 0x80018000U + 0x00010001U * static_cast<std::uint32_t>(offset);
      std::memcpy(&group.picks[4 * lane], &picks, 4);
      for (int pair = 0; pair < pairs; ++pair) {
        std::int16_t* const to = group_weights + 4 * sum_lanes * pair + 2 * lane;
        std::memcpy(to, taps.high + output * taps.stride + 2 * pair, 4);
        std::memcpy(to + 2 * sum_lanes, taps.low + output * taps.stride + 2 * pair, 4);
      }
    }
    group_weights += 4 * sum_lanes * pairs;
  }
  return true;
}

HWY_INLINE hn::Vec<Shorts> pick(const std::uint8_t* row, const Group& group) {
  const hn::Full128<std::uint8_t> window;
#if HWY_TARGET == HWY_AVX2
  const auto bytes =
      hn::Combine(Bytes(), hn::LoadU(window, row + group.windows[1]), hn::LoadU(window, row + group.windows[0]));
#else
  const auto bytes = hn::LoadU(window, row + group.windows[0]);
#endif
  return hn::BitCast(Shorts(), hn::TableLookupBytesOr0(bytes, hn::LoadU(Bytes(), group.picks)));
}

/// Two rows at a time, which share the loads of the weights.
template <int Pairs>
void resize_width_by(const Planes in, const Planes out, int count, const std::vector<Group>& groups,
                     const std::int16_t* all_weights) {
  const hn::Rebind<std::uint8_t, Sums> bytes;
  const int pairs = Pairs != 0 ? Pairs : (count + 1) / 2;
  const int height = out.shape.size.height;
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < height; y += 2) {
      const int next = std::min(y + 1, height - 1);
      const std::uint8_t* const upper_row = in.row(channel, y);
      const std::uint8_t* const lower_row = in.row(channel, next);
      std::uint8_t* upper_out = out.row(channel, y);
      std::uint8_t* lower_out = out.row(channel, next);
      const std::int16_t* weights = all_weights;
      for (const Group& group : groups) {
        auto upper_high = hn::Zero(Sums()), lower_high = upper_high;
        auto upper_low = hn::Set(Sums(), one_half), lower_low = upper_low;
        for (int pair = 0; pair < pairs; ++pair, weights += 4 * sum_lanes) {
          const auto high = hn::LoadU(Shorts(), weights);
          const auto low = hn::LoadU(Shorts(), weights + 2 * sum_lanes);
          const auto upper = pick(upper_row + 2 * pair, group);
          const auto lower = pick(lower_row + 2 * pair, group);
          upper_high = add_pairs(Sums(), upper_high, upper, high);
          upper_low = add_pairs(Sums(), upper_low, upper, low);
          lower_high = add_pairs(Sums(), lower_high, lower, high);
          lower_low = add_pairs(Sums(), lower_low, lower, low);
        }
        hn::StoreU(hn::DemoteTo(bytes, join(upper_high, upper_low)), bytes, upper_out);
        hn::StoreU(hn::DemoteTo(bytes, join(lower_high, lower_low)), bytes, lower_out);
        upper_out += sum_lanes;
        lower_out += sum_lanes;
      }
    }
  }
}

void resize_width(const Planes& in, const Planes& out, const Taps& taps) {
  std::vector<Group> groups;
  std::vector<std::int16_t> weights;
  if (!make_groups(taps, groups, weights)) return resize_width_singly(in, out, taps);
  if (taps.count <= 2) return resize_width_by<1>(in, out, taps.count, groups, weights.data());
  if (taps.count <= 4) return resize_width_by<2>(in, out, taps.count, groups, weights.data());
  resize_width_by<0>(in, out, taps.count, groups, weights.data());
}

#endif

}  // namespace
}  // namespace spawnloader::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
