// Decodes a PNG file with libdeflate, to the same pixels as Pillow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "vision/decoding/decoder.hpp"

namespace spawnloader::vision {

class Png final : public Decoder {
 public:
  static bool has_signature(std::span<const std::uint8_t> file) noexcept;

  /// Reads the chunks of the file, which must outlive this object. Throws `Declined`, also for more than `most_pixels`.
  Png(std::span<const std::uint8_t> file, std::int64_t most_pixels);

  /// As after Pillow's `convert("RGB")`, except that a grey file keeps its one channel.
  Shape shape() const noexcept override;
  void decode(Box box, const Planes& out, HuffmanCache* tables) override;

  /// Whether it has 8 bits for each sample and is not interlaced. Its samples are then those of Pillow's image.
  bool is_plain() const noexcept { return depth_ == 8 && !is_interlaced_; }
  int samples_per_pixel() const noexcept { return samples_; }
  /// Writes the samples of a plain file, row after row. Throws `Declined`, or `std::invalid_argument` for a wrong size.
  void read_samples(std::span<std::uint8_t> out) const;

 private:
  void read_header(std::span<const std::uint8_t> chunk, std::int64_t most_pixels);
  std::size_t row_size(int width) const noexcept;
  std::size_t pixel_size() const noexcept;
  void inflate(std::span<std::uint8_t> out) const;
  void write_pixel(const std::uint8_t* row, int column, std::uint8_t* to, std::ptrdiff_t channel_stride) const;

  Size size_;
  int depth_ = 0;
  int colour_type_ = 0;
  int samples_ = 0;
  bool is_interlaced_ = false;
  std::span<const std::uint8_t> palette_;
  std::vector<std::span<const std::uint8_t>> parts_;  // Of the compressed data.
};

}  // namespace spawnloader::vision
