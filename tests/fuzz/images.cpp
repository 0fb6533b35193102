// Fuzzes the vision library with random steps and damaged JPEG and PNG files. Every vector path must give the same
// bytes, and decoding only what the steps need must give the same as decoding everything with libjpeg-turbo alone, or
// with the plain kernels.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// clang-format off: it needs <cstdio>.
#include <jpeglib.h>
// clang-format on
#include <libdeflate.h>

#include "vision/decoding/jpeg.hpp"
#include "vision/decoding/png.hpp"
#include "vision/kernels/cpu.hpp"
#include "vision/operations/canvases.hpp"
#include "vision/renderer/renderer.hpp"

namespace {

using namespace spawnloader::vision;
using Bytes = std::vector<std::uint8_t>;

constexpr std::int64_t most_pixels = 1 << 16;

/// Makes choices from the fuzzer's input, and the lowest ones once that is used up.
class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> input) : rest_(input) {}

  int below(int count) {
    if (rest_.empty()) return 0;
    const int value = rest_.front() % count;
    rest_ = rest_.subspan(1);
    return value;
  }
  bool flag() { return below(2) == 1; }
  double real(double low, double high) { return low + (high - low) * below(256) / 255; }
  Size size() { return {1 + below(100), 1 + below(100)}; }
  template <class Enum>
  Enum one_of(int count) {
    return static_cast<Enum>(below(count));
  }

 private:
  std::span<const std::uint8_t> rest_;
};

Affine choose_affine(Choices& choose) {
  return {{choose.real(-2, 2), choose.real(-2, 2), choose.real(-50, 50), choose.real(-2, 2), choose.real(-2, 2),
           choose.real(-50, 50)},
          choose.one_of<Filter>(3)};
}

Choice choose_effect(Choices& choose) {
  const Affine affine = choose_affine(choose);
  switch (choose.below(6)) {
    case 0:
      return Enhance{choose.one_of<Enhance::Kind>(4), static_cast<float>(choose.real(0, 3))};
    case 1:
      return Tone{choose.one_of<Tone::Kind>(5), choose.real(0, 255)};
    case 2:
      return Rotate{affine};
    case 3:
      return Translate{choose.real(-1, 1), choose.flag(), affine};
    case 4: {
      const Size window{choose.below(12), choose.below(12)};
      const auto count = static_cast<std::size_t>(window.area());
      // Only AVX2 fuses its multiplications, as torch does. With a power of two they are exact on every path.
      return Blur{window, std::vector(count, 1.0F / static_cast<float>(std::bit_ceil(count)))};
    }
    default:
      return affine;
  }
}

Step choose_step(Choices& choose) {
  const auto pad = [&] {
    return Pad{choose.below(20), choose.below(20), choose.below(20), choose.below(20), choose.one_of<PadMode>(4)};
  };
  const auto scale = [&] { return Scale{choose.size(), choose.one_of<Filter>(6), choose.one_of<Resizer>(3)}; };
  switch (choose.below(16)) {
    case 0:
      return scale();
    case 1:
      return pad();
    case 2:
      return ScaleShortSide{1 + choose.below(60), choose.below(100), choose.one_of<Filter>(3)};
    case 3:
      return CenterCrop{choose.size()};
    case 4:
      return RandomCrop{choose.size(), pad(), choose.flag(), choose.flag()};
    case 5:
      return RandomResizedCrop{{{choose.real(0, 1), 1}, {-1, 1}}, {0.37, 2.7}, scale()};
    case 6:
      return Flip{choose.flag()};
    case 7:
      return Grayscale{choose.flag() ? 1 : 3};
    case 8:
      return ColorJitter{{Range{0, 2}, Range{0, 2}, Range{0, 2}, Range{-0.5, 0.5}}};
    case 9:
      return Maybe{0.5F, static_cast<std::size_t>(choose.below(4))};
    case 10: {
      const Crop crop{{choose.below(40) - 1, choose.below(40) - 1, choose.below(60), choose.below(60)}};
      const std::vector<Choice> choices{crop, scale(), choose_effect(choose)};
      return Chosen{[=](Size, Generator&) { return std::vector(choices); }};
    }
    case 11:
      return Crop{{choose.below(40) - 1, choose.below(40) - 1, choose.below(60), choose.below(60)}};
    case 12:
      return RandomRotation{{choose.real(-400, 0), choose.real(0, 400)}, {{}, choose.one_of<Filter>(4)}};
    case 13: {
      const Range angles{0, choose.flag() ? 0 : choose.real(0, 180)};
      return RandomAffine{angles,
                          {{choose.real(0, 1), 1}},
                          Range{0, choose.real(0, 3)},
                          angles,
                          angles,
                          {{}, choose.one_of<Filter>(3)},
                          choose.flag()};
    }
    case 14:
      return Warp{
          choose_affine(choose), choose.size(),
          choose.flag() ? std::optional(std::array{choose.real(-0.02, 0.1), choose.real(-0.02, 0.1)}) : std::nullopt};
    default:
      return Augment{{{{choose_effect(choose)}, {}}}};
  }
}

Bytes make_jpeg(Choices& choose) {
  const Size size = choose.size();
  const int channels = choose.below(4) == 3 ? (choose.flag() ? 1 : 4) : 3;
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* memory = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &memory, &length);
  info.image_height = static_cast<JDIMENSION>(size.height);
  info.image_width = static_cast<JDIMENSION>(size.width);
  info.input_components = channels;
  info.in_color_space = channels == 3 ? JCS_RGB : channels == 1 ? JCS_GRAYSCALE : JCS_CMYK;
  jpeg_set_defaults(&info);
  info.comp_info[0].h_samp_factor = 1 + choose.below(2);
  info.comp_info[0].v_samp_factor = 1 + choose.below(2);
  info.restart_interval = static_cast<unsigned>(choose.below(3));
  info.optimize_coding = choose.flag() ? TRUE : FALSE;
  jpeg_set_quality(&info, 100 - choose.below(100), TRUE);
  const int contrast = 256 - choose.below(256);
  if (choose.below(4) == 3) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  Bytes row(static_cast<std::size_t>(size.width * channels));
  Generator noise(1);
  while (info.next_scanline < info.image_height) {
    for (std::uint8_t& value : row) value = static_cast<std::uint8_t>(noise.below(contrast));
    JSAMPROW pointer = row.data();
    jpeg_write_scanlines(&info, &pointer, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  Bytes file(memory, memory + length);
  std::free(memory);
  for (int damages = choose.below(4); damages > 0; --damages) {
    const int place = choose.below(256) * 256 + choose.below(256);
    file[static_cast<std::size_t>(place) % file.size()] = static_cast<std::uint8_t>(choose.below(256));
  }
  return file;
}

void append_chunk(Bytes& file, std::string_view type, std::span<const std::uint8_t> body) {
  for (const unsigned shift : {24U, 16U, 8U, 0U}) file.push_back(static_cast<std::uint8_t>(body.size() >> shift));
  file.insert(file.end(), type.begin(), type.end());
  file.insert(file.end(), body.begin(), body.end());
  file.insert(file.end(), 4, 0);
}

Bytes make_png(Choices& choose) {
  const Size size = choose.size();
  const auto byte = [](int value) { return static_cast<std::uint8_t>(value); };
  const int colour_type = choose.below(7);
  const int depth = choose.flag() ? 8 : 1 << choose.below(5);
  const bool is_interlaced = choose.flag();
  const int bits = depth * std::array{1, 1, 3, 1, 2, 1, 4}[static_cast<std::size_t>(colour_type)];
  Bytes rows;
  Generator noise(1);
  for (int pass = 0; pass < (is_interlaced ? 7 : 1); ++pass) {
    const int across = is_interlaced ? 8 >> (pass / 2) : 1;
    const int down = is_interlaced ? 8 >> (std::max(pass - 1, 0) / 2) : 1;
    const int width = (size.width - (pass % 2) * across / 2 + across - 1) / across;
    for (int y = pass % 2 == 0 && pass > 0 ? down / 2 : 0; y < size.height && width > 0; y += down) {
      rows.push_back(byte(noise.below(5)));
      for (int x = 0; x < (width * bits + 7) / 8; ++x) rows.push_back(byte(noise.below(256)));
    }
  }
  libdeflate_compressor* const compressor = libdeflate_alloc_compressor(1);
  Bytes stream(libdeflate_zlib_compress_bound(compressor, rows.size()));
  stream.resize(libdeflate_zlib_compress(compressor, rows.data(), rows.size(), stream.data(), stream.size()));
  libdeflate_free_compressor(compressor);
  Bytes file{0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
  append_chunk(file, "IHDR",
               Bytes{0, 0, 0, byte(size.width), 0, 0, 0, byte(size.height), byte(depth), byte(colour_type), 0, 0,
                     byte(is_interlaced ? 1 : 0)});
  append_chunk(file, "PLTE", Bytes(static_cast<std::size_t>(choose.below(256)), 9));
  const std::size_t first_part = std::min(static_cast<std::size_t>(choose.below(256)), stream.size());
  append_chunk(file, "IDAT", std::span(stream).first(first_part));
  append_chunk(file, "IDAT", std::span(stream).subspan(first_part));
  for (int damages = choose.below(3); damages > 0; --damages) {
    file[static_cast<std::size_t>(choose.below(256)) % file.size()] = byte(choose.below(256));
  }
  return file;
}

template <class Source>
Bytes render(std::span<const Step> steps, Shape input, Source& source, bool interleaved) {
  Generator generator(2);
  Rendering rendering;
  draw_rendering(steps, input, most_pixels, {}, generator, rendering);
  Bytes table(256 * static_cast<std::size_t>(rendering.output.channels));
  std::iota(table.begin(), table.end(), std::uint8_t{0});
  Bytes out(static_cast<std::size_t>(rendering.output.channels * rendering.output.size.area()));
  Renderer renderer;
  renderer.prepare(rendering);
  renderer.render(rendering, source,
                  {std::as_writable_bytes(std::span(out)), std::as_bytes(std::span(table)), interleaved});
  return out;
}

void check_png(const Bytes& file, std::span<const Step> steps, bool interleaved) {
  use_vector_path("plain");
  Png whole(file, most_pixels);
  const Shape shape = whole.shape();
  Canvases canvases;
  const Planes decoded = canvases.next(shape);
  whole.decode(Box::whole(shape.size), decoded, nullptr);
  const Pixels pixels{decoded.data, shape, decoded.channel_stride, decoded.row_stride, 1};
  const Bytes expected = render(steps, shape, pixels, interleaved);
  Bytes samples(static_cast<std::size_t>(shape.size.area() * whole.samples_per_pixel()));
  if (whole.is_plain()) whole.read_samples(samples);
  for (const std::string& path : vector_paths()) {
    use_vector_path(path);
    Png part(file, most_pixels);
    Bytes again(samples.size());
    if (part.is_plain()) part.read_samples(again);
    if (again != samples || render(steps, shape, part, interleaved) != expected) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  Choices choose({data, size});
  const bool is_png = choose.flag();
  const Bytes file = is_png ? make_png(choose) : make_jpeg(choose);
  const auto accept = choose.flag() ? Jpeg::Accept::any : Jpeg::Accept::plain;
  const bool interleaved = choose.flag();
  std::vector<Step> steps(static_cast<std::size_t>(choose.below(5)));
  std::ranges::generate(steps, [&] { return choose_step(choose); });
  if (is_png) {
    check_png(file, steps, interleaved);
    return 0;
  }

  use_vector_path(vector_paths().front());
  Jpeg whole(file, most_pixels, accept);
  const Shape shape = whole.shape();
  Canvases canvases;
  const Planes decoded = canvases.next(shape);
  try {
    whole.decode(Box::whole(shape.size), decoded, nullptr);
  } catch (const Declined&) {
    // Pillow reads past this damage, and so does libjpeg-turbo if it is not asked to stop at a warning.
    Jpeg(file, most_pixels, Jpeg::Accept::any).decode(Box::whole(shape.size), decoded, nullptr);
  }
  const Pixels pixels{decoded.data, shape, decoded.channel_stride, decoded.row_stride, 1};
  const Bytes expected = render(steps, shape, pixels, interleaved);
  for (const std::string& path : vector_paths()) {
    use_vector_path(path);
    Jpeg part(file, most_pixels, accept);
    if (render(steps, shape, part, interleaved) != expected) std::abort();
  }
  return 0;
} catch (const Declined&) {
  return 0;
}
