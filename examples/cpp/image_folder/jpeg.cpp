// Decodes a cropped part of a JPEG file with libjpeg-turbo.
#include <cstdio>
// jpeglib.h needs cstdio first.
#include <jerror.h>
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "image.hpp"

namespace image_folder {
namespace {

[[noreturn]] void fail(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  state->err->format_message(state, text.data());
  throw std::runtime_error(text.data());
}

// libjpeg only warns when data runs out, and fills the rest with grey.
void warn(j_common_ptr state, int /*level*/) {
  if (state->err->msg_code == JWRN_JPEG_EOF || state->err->msg_code == JWRN_HIT_MARKER) fail(state);
}

struct Decoder {
  Decoder() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = fail;
    errors.emit_message = warn;
    jpeg_create_decompress(&state);
  }
  Decoder(Decoder&&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&state); }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct state{};
};

// Like Pillow, this assumes that CMYK values are inverted, which is how Adobe writes them.
void cmyk_to_rgb(std::span<std::uint8_t> pixels) {
  for (std::size_t at = 0; at < pixels.size(); at += 4) {
    for (std::size_t ink = at; ink < at + 3; ++ink)
      pixels[ink] = static_cast<std::uint8_t>((pixels[ink] * pixels[at + 3] + 127) / 255);
  }
}

}  // namespace

void decode_jpeg(std::span<const std::uint8_t> file, const std::function<Box(std::size_t, std::size_t)>& choose,
                 Image& image) {
  Decoder decoder;
  jpeg_decompress_struct& state = decoder.state;
  jpeg_mem_src(&state, file.data(), static_cast<unsigned long>(file.size()));
  jpeg_read_header(&state, TRUE);
  // Without this check, whether a truncated file fails would depend on its random crop.
  const auto scans = file.last(state.src->bytes_in_buffer);
  constexpr std::array<std::uint8_t, 2> end_backwards{0xD9, 0xFF};
  if (std::search(scans.rbegin(), scans.rend(), end_backwards.begin(), end_backwards.end()) == scans.rend()) {
    throw std::runtime_error("the file is truncated");
  }
  const bool is_cmyk = state.num_components == 4;
  state.out_color_space = is_cmyk ? JCS_CMYK : JCS_EXT_RGBX;
  jpeg_start_decompress(&state);

  const Box box = choose(state.output_height, state.output_width);
  // A margin is decoded too, because colour is interpolated from neighbouring pixels.
  constexpr std::size_t margin = 4;
  auto left = static_cast<JDIMENSION>(box.left - std::min(box.left, margin));
  auto width = static_cast<JDIMENSION>(std::min<std::size_t>(box.left + box.width + margin, state.output_width) - left);
  jpeg_crop_scanline(&state, &left, &width);
  image.stride = std::size_t{state.output_width} * 4;
  image.box = {0, box.left - left, box.height, box.width};
  image.pixels.resize(image.stride * box.height);
  jpeg_skip_scanlines(&state, static_cast<JDIMENSION>(box.top));
  for (std::size_t row = 0; row < box.height; ++row) {
    JSAMPROW start = image.pixels.data() + row * image.stride;
    jpeg_read_scanlines(&state, &start, 1);
  }
  if (is_cmyk) cmyk_to_rgb(image.pixels);
}

}  // namespace image_folder
