// Carries out a rendering. It computes only the pixels that reach the result.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "vision/decoding/decoder.hpp"
#include "vision/steps/rendering.hpp"

namespace spawnloader::vision {

/// Where the result goes, and as what.
struct Output {
  std::span<std::byte> bytes;
  /// For each channel, the 256 items that its values become. An item has 1, 2, 4 or 8 bytes.
  std::span<const std::byte> table;
  bool interleaved = false;  ///< Height, width, channel, instead of channel, height, width.
};

/// It keeps its working memory between images, so it serves one thread.
class Renderer {
 public:
  Renderer();
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;
  ~Renderer();

  /// Call it before `render`. Returns the part of the source that is needed. Throws `Declined`.
  Box prepare(const Rendering& rendering);

  /// The source is the whole image, or only the part that is needed. Throws `Declined`, or `std::invalid_argument` if
  /// the source or the output does not fit the rendering.
  void render(const Rendering& rendering, const Pixels& source, const Output& output);
  /// A grey file also serves a rendering for three channels.
  void render(const Rendering& rendering, Decoder& source, const Output& output);

  /// How much of the latest `render` of a file was decoding.
  double decode_seconds() const noexcept { return decode_seconds_; }

 private:
  class Work;
  std::unique_ptr<Work> work_;
  Box needed_;
  double decode_seconds_ = 0;
};

}  // namespace spawnloader::vision
