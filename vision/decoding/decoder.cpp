// Chooses a decoder by a file's first bytes.
#include "vision/decoding/decoder.hpp"

#include "vision/decoding/jpeg.hpp"
#include "vision/decoding/png.hpp"

namespace spawnloader::vision {

std::unique_ptr<Decoder> open_decoder(std::span<const std::uint8_t> file, std::int64_t most_pixels) {
  if (Png::has_signature(file)) return std::make_unique<Png>(file, most_pixels);
  if (file.size() < 2 || file[0] != 0xFF || file[1] != 0xD8) throw Declined("it is neither a JPEG nor a PNG file");
  return std::make_unique<Jpeg>(file, most_pixels, Jpeg::Accept::any);
}

}  // namespace spawnloader::vision
