// Decodes a rectangle of a JPEG file with libjpeg-turbo, to the same pixels as Pillow's decoding of the whole.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "vision/decoding/decoder.hpp"

namespace spawnloader::vision {

/// Whether libjpeg-turbo was built with its SIMD code, which needs NASM.
bool jpeg_has_simd() noexcept;

class Jpeg final : public Decoder {
 public:
  enum class Accept {
    plain,  ///< Only whole, undamaged files of the common kinds. Pillow reads those without an error.
    any,    ///< Also CMYK, any subsampling, and damage that libjpeg can read past, other than truncation.
  };

  /// Checks the file, which must outlive this object. Throws `Declined`, also for more than `most_pixels`.
  Jpeg(std::span<const std::uint8_t> file, std::int64_t most_pixels, Accept accept = Accept::plain);
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() override;

  Shape shape() const noexcept override { return shape_; }
  /// Whether it has EXIF or other segments that Pillow parses, and may reject or warn of.
  bool has_metadata() const noexcept { return has_metadata_; }

  void decode(Box box, const Planes& out, HuffmanCache* tables) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
  Shape shape_;
  bool has_metadata_ = false;
};

}  // namespace spawnloader::vision
