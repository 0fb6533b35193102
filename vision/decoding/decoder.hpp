// What a renderer needs of an image file, whatever its format.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "vision/image.hpp"
#include "vision/kernels/huffman.hpp"

namespace spawnloader::vision {

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  virtual Shape shape() const noexcept = 0;
  /// Writes the box to `out`, which has its size and this file's channels. It works once. Throws `Declined`.
  /// A JPEG file keeps its Huffman tables in `tables`. Without them it gives the same pixels more slowly.
  virtual void decode(Box box, const Planes& out, HuffmanCache* tables) = 0;
};

/// Opens any JPEG or PNG file that can be read. The file must outlive the result. Throws `Declined`.
std::unique_ptr<Decoder> open_decoder(std::span<const std::uint8_t> file, std::int64_t most_pixels);

}  // namespace spawnloader::vision
