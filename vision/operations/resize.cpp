// Computes resizing weights with the same double arithmetic as Pillow and torch, and rounds them as each does.
#include "vision/operations/resize.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace spawnloader::vision {
namespace {

double triangle(double x) { return x < 1 ? 1 - x : 0; }

// Keys's cubic with a = -0.5.
double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double hamming(double x) {
  if (x == 0 || x >= 1) return x == 0 ? 1 : 0;
  return sinc(x) * (double{0.54F} + double{0.46F} * std::cos(x * std::numbers::pi));
}

double weight_at(Filter filter, double x) {
  switch (filter) {
    case Filter::bicubic:
      return cubic(std::abs(x));
    case Filter::box:
      return x > -0.5 && x <= 0.5 ? 1 : 0;
    case Filter::hamming:
      return hamming(std::abs(x));
    case Filter::lanczos:
      return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    default:
      return triangle(std::abs(x));
  }
}

double support_of(Filter filter) {
  if (filter == Filter::box) return 0.5;
  if (filter == Filter::lanczos) return 3;
  return filter == Filter::bicubic ? 2 : 1;
}

/// The weights of some outputs, before rounding.
struct RealWeights {
  RealWeights(Filter filter, int input_length, int output_length, int start, int outputs) {
    const double scale = static_cast<double>(input_length) / output_length;
    const double stretch = std::max(scale, 1.0);
    const double support = support_of(filter) * stretch;
    const double shrink = 1 / stretch;
    stride = static_cast<std::size_t>(std::ceil(support)) * 2 + 1;
    values.resize(stride * static_cast<std::size_t>(outputs));
    spans.reserve(static_cast<std::size_t>(outputs));
    for (int output = start; output < start + outputs; ++output) {
      const double center = (output + 0.5) * scale;
      // NOLINTBEGIN(bugprone-incorrect-roundings): the bounds must be rounded exactly as Pillow rounds them.
      const int first = std::max(static_cast<int>(center - support + 0.5), 0);
      const int count = std::min(static_cast<int>(center + support + 0.5), input_length) - first;
      // NOLINTEND(bugprone-incorrect-roundings)
      double* const weights = &values[spans.size() * stride];
      double sum = 0;
      for (int tap = 0; tap < count; ++tap) {
        sum += weights[tap] = weight_at(filter, (tap + first - center + 0.5) * shrink);
      }
      if (sum == 0) throw Declined("an output has no weights");
      for (int tap = 0; tap < count; ++tap) weights[tap] /= sum;
      spans.push_back({first, count});
    }
  }

  struct Span {
    int first;
    int count;
  };
  std::vector<Span> spans;
  std::vector<double> values;
  std::size_t stride;
};

// The last bits of a weight are not known if it comes from torch, some of whose builds fuse multiplications and
// additions, or from the sine of Pillow's C library.
void decline_near_tie(double scaled) {
  if (std::abs(scaled - std::floor(scaled) - 0.5) < 1e-7) throw Declined("a weight is too near a rounding boundary");
}

// torch keeps as many bits as let the largest weight of the axis fit in 16.
int torch_bits(const RealWeights& weights) {
  const double largest = *std::ranges::max_element(weights.values);
  int bits = 0;
  for (; bits < weight_bits; ++bits) {
    const double scaled = std::ldexp(largest, bits + 1);
    if (scaled > 32767 && scaled < 32768) decline_near_tie(scaled);
    if (scaled + 0.5 >= 32768) break;
  }
  return bits;
}

}  // namespace

void Resizing::Axis::prepare(const Scale& scale, int input_length, int output_length, int start, int length) {
  changes = input_length != output_length;
  input_start = start;
  inputs = outputs = length;
  if (!changes) return;
  first.resize(static_cast<std::size_t>(outputs));
  if (scale.filter == Filter::nearest) {
    prepare_nearest(input_length, output_length, start);
  } else {
    prepare_filter(scale, input_length, output_length, start);
  }
}

void Resizing::Axis::prepare_nearest(int input_length, int output_length, int start) {
  count = 1;
  stride = 8;
  high.assign(first.size() * 8, 0);
  low.assign(first.size() * 8, 0);
  const double step = static_cast<double>(input_length) / output_length;
  double place = step * 0.5;  // Pillow adds the steps up, so their errors add up too.
  for (int skipped = 0; skipped < start; ++skipped) place += step;
  input_start = static_cast<int>(place);
  for (std::size_t output = 0; output < first.size(); ++output, place += step) {
    first[output] = static_cast<int>(place) - input_start;
    high[output * 8] = 1 << (weight_bits - low_bits);
  }
  inputs = first.back() + 1;
  if (input_start + inputs > input_length) throw Declined("the nearest pixel is outside the image");
}

void Resizing::Axis::prepare_filter(const Scale& scale, int input_length, int output_length, int start) {
  const bool as_torch = scale.resizer == Resizer::torch;
  const RealWeights real(scale.filter, input_length, output_length, as_torch ? 0 : start,
                         as_torch ? output_length : outputs);
  const std::size_t skipped = as_torch ? static_cast<std::size_t>(start) : 0;
  const int bits = as_torch ? torch_bits(real) : weight_bits;
  const std::span spans = std::span(real.spans).subspan(skipped, first.size());
  input_start = spans.front().first;
  inputs = spans.back().first + spans.back().count - input_start;
  count = std::ranges::max(spans, {}, &RealWeights::Span::count).count;
  stride = (count + 7) / 8 * 8;
  high.assign(first.size() * static_cast<std::size_t>(stride), 0);
  low.assign(high.size(), 0);
  const bool has_sines = scale.filter == Filter::hamming || scale.filter == Filter::lanczos;
  const double one = 1 << bits;
  for (std::size_t output = 0; output < first.size(); ++output) {
    // Every output gets `count` taps. Near the end they start earlier, with zeros, to stay inside the input.
    const int start_here = spans[output].first - input_start;
    first[output] = std::min(start_here, inputs - count);
    std::size_t place =
        output * static_cast<std::size_t>(stride) + static_cast<std::size_t>(start_here - first[output]);
    const double* const weights = &real.values[(skipped + output) * real.stride];
    for (int tap = 0; tap < spans[output].count; ++tap, ++place) {
      const double scaled = weights[tap] * one;
      if (as_torch || has_sines) decline_near_tie(scaled);
      const int weight = static_cast<int>(scaled + (scaled < 0 ? -0.5 : 0.5)) * (1 << (weight_bits - bits));
      high[place] = static_cast<std::int16_t>(weight >> low_bits);
      low[place] = static_cast<std::int16_t>(weight & ((1 << low_bits) - 1));
    }
  }
}

Taps Resizing::Axis::taps() const noexcept { return {first.data(), high.data(), low.data(), count, stride, outputs}; }

Box Resizing::prepare(const Scale& scale, Size input, Box wanted) {
  if (const std::tuple asked(scale, input, wanted); prepared_ != asked) {
    prepared_.reset();
    across_.prepare(scale, input.width, scale.size.width, wanted.left, wanted.width);
    down_.prepare(scale, input.height, scale.size.height, wanted.top, wanted.height);
    prepared_ = asked;
  }
  const int rows_lost = input.height - scale.size.height;
  height_first_ = scale.resizer == Resizer::pillow_cheaper_first && rows_lost > 0 &&
                  rows_lost > (input.width - scale.size.width) * 2;
  return {down_.input_start, across_.input_start, down_.inputs, across_.inputs};
}

Planes Resizing::run(Planes in, Canvases& canvases) const {
  for (const bool is_height : {height_first_, !height_first_}) {
    const Axis& axis = is_height ? down_ : across_;
    if (!axis.changes) continue;
    Shape shape = in.shape;
    (is_height ? shape.size.height : shape.size.width) = axis.outputs;
    const Planes out = canvases.next(shape);
    (is_height ? kernels().resize_height : kernels().resize_width)(in, out, axis.taps());
    in = out;
  }
  return in;
}

}  // namespace spawnloader::vision
