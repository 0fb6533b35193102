// Decodes a rectangle of a JPEG file with libjpeg-turbo, to the same pixels as Pillow's decoding of the whole.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "vision/image.hpp"
#include "vision/kernels/huffman.hpp"

namespace spawnloader::vision {

/// Whether libjpeg-turbo was built with its SIMD code, which needs NASM.
bool jpeg_has_simd() noexcept;

class Jpeg {
 public:
  enum class Accept {
    plain,  ///< Only whole, undamaged files of the common kinds. Pillow reads those without an error.
    any,    ///< Also CMYK, any subsampling, and damage that libjpeg can read past, other than truncation.
  };

  /// Checks the file, which must outlive this object. Throws `Declined`, also for more than `most_pixels`.
  Jpeg(std::span<const std::uint8_t> file, std::int64_t most_pixels, Accept accept = Accept::plain);
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg();

  Shape shape() const noexcept { return shape_; }
  /// Whether it has EXIF or other segments that Pillow parses, and may reject or warn of.
  bool has_metadata() const noexcept { return has_metadata_; }

  /// Writes the box to `out`, which has its size and this file's channels. It works once. Throws `Declined`.
  /// If `tables` is null it uses libjpeg-turbo alone, which gives the same pixels more slowly.
  void decode(Box box, const Planes& out, HuffmanCache* tables);

 private:
  struct Decoder;
  std::unique_ptr<Decoder> decoder_;
  Shape shape_;
  bool has_metadata_ = false;
};

}  // namespace spawnloader::vision
