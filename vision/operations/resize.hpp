// Resizes a part of an image to the same bytes that resizing all of it would give there.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "vision/operations/canvases.hpp"
#include "vision/operations/operations.hpp"

namespace spawnloader::vision {

class Resizing {
 public:
  /// Computes the weights for the part `wanted` of the result, and returns the part of the input that it needs.
  Box prepare(const Scale& scale, Size input, Box wanted);
  /// `in` is the part that `prepare` returned.
  Planes run(Planes in, Canvases& canvases) const;

 private:
  struct Axis {
    void prepare(const Scale& scale, int input_length, int output_length, int start, int length);
    void prepare_nearest(int input_length, int output_length, int start);
    void prepare_filter(const Scale& scale, int input_length, int output_length, int start);
    Taps taps() const noexcept;

    bool changes = false;
    int input_start = 0;
    int inputs = 0;
    int outputs = 0;
    int count = 0;
    int stride = 0;
    std::vector<std::int32_t> first;
    std::vector<std::int16_t> high, low;
  };

  std::optional<std::tuple<Scale, Size, Box>> prepared_;  // Images of one size often follow each other.
  Axis across_, down_;
  bool height_first_ = false;
};

}  // namespace spawnloader::vision
