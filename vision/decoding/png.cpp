// Reads a PNG file's chunks, inflates all of its rows at once, and undoes their filters.
#include "vision/decoding/png.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>

#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {
namespace {

using FileBytes = std::span<const std::uint8_t>;

constexpr std::array<std::uint8_t, 8> png_signature{0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
constexpr int has_palette = 3;  // A colour type.
constexpr std::uint32_t longest_png_side = 1 << 20;
constexpr std::size_t most_deflate_ratio = 1032;

/// The pixels that one pass of an interlaced file holds.
struct Pass {
  int top, left, down, across;

  Size size(Size image) const noexcept {
    return {(image.height - top + down - 1) / down, (image.width - left + across - 1) / across};
  }
};

constexpr std::array<Pass, 1> single_pass{{{0, 0, 1, 1}}};
constexpr std::array<Pass, 7> adam7{
    {{0, 0, 8, 8}, {0, 4, 8, 8}, {4, 0, 8, 4}, {0, 2, 4, 4}, {2, 0, 4, 2}, {0, 1, 2, 2}, {1, 0, 2, 1}}};

std::uint32_t big_endian(FileBytes bytes) {
  return std::uint32_t{bytes[0]} << 24U | std::uint32_t{bytes[1]} << 16U | std::uint32_t{bytes[2]} << 8U | bytes[3];
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would first fill it with zeros.
auto uninitialised(std::size_t size) { return std::make_unique_for_overwrite<std::uint8_t[]>(size); }

/// `from` starts with the filter's number. `above` is the row before, or zeros.
void undo_filter(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to, std::size_t size,
                 std::size_t pixel_size) {
  if (from[0] > 4) throw Declined("the PNG file has an unknown filter");
  kernels().unfilter(from[0], from + 1, above, to, static_cast<std::ptrdiff_t>(size), static_cast<int>(pixel_size));
}

}  // namespace

bool Png::has_signature(FileBytes file) noexcept {
  return file.size() >= png_signature.size() && std::ranges::equal(file.first(png_signature.size()), png_signature);
}

Png::Png(FileBytes file, std::int64_t most_pixels) {
  if (!has_signature(file)) throw Declined("it is not a PNG file");
  std::size_t compressed = 0;
  // Like Pillow, this checks no CRC of the pixels. Their own checksum covers them.
  for (FileBytes rest = file.subspan(png_signature.size()); rest.size() >= 12;) {
    const std::size_t length = big_endian(rest);
    const std::string_view type(reinterpret_cast<const char*>(&rest[4]), 4);
    if (type != "IDAT" && !parts_.empty()) break;
    if (length > rest.size() - 12) throw Declined("the PNG file is truncated");
    const FileBytes chunk = rest.subspan(8, length);
    rest = rest.subspan(length + 12);
    if ((type == "IHDR") != (depth_ == 0)) throw Declined("the PNG file does not start with its only header");
    if (type == "IHDR") read_header(chunk, most_pixels);
    if (type == "PLTE") palette_ = chunk;
    if (type == "IDAT") {
      parts_.push_back(chunk);
      compressed += length;
    }
  }
  if (colour_type_ == has_palette && palette_.empty()) throw Declined("the PNG file lacks its palette");
  // This refuses a damaged header before any memory is taken for it.
  if (compressed == 0 ||
      row_size(size_.width) * static_cast<std::size_t>(size_.height) / most_deflate_ratio > compressed) {
    throw Declined("the PNG file is truncated");
  }
}

void Png::read_header(FileBytes chunk, std::int64_t most_pixels) {
  if (chunk.size() != 13) throw Declined("the PNG file has a damaged header");
  const std::uint32_t width = big_endian(chunk);
  const std::uint32_t height = big_endian(chunk.subspan(4));
  static constexpr std::array samples{1, 0, 3, 1, 2, 0, 4};
  depth_ = chunk[8];
  colour_type_ = chunk[9];
  samples_ = chunk[9] < samples.size() ? samples[chunk[9]] : 0;
  is_interlaced_ = chunk[12] == 1;
  const bool is_packed = samples_ == 1 && (depth_ == 1 || depth_ == 2 || depth_ == 4);
  const bool has_depth = is_packed || depth_ == 8 || (depth_ == 16 && colour_type_ != has_palette);
  if (width == 0 || height == 0 || samples_ == 0 || !has_depth || chunk[10] != 0 || chunk[11] != 0 || chunk[12] > 1) {
    throw Declined("the PNG file has a damaged header");
  }
  if (std::max(width, height) > longest_png_side || std::int64_t{width} * height > most_pixels) {
    throw Declined("the image has too many pixels");
  }
  size_ = {static_cast<int>(height), static_cast<int>(width)};
}

Shape Png::shape() const noexcept { return {samples_ <= 2 && colour_type_ != has_palette ? 1 : 3, size_}; }

std::size_t Png::row_size(int width) const noexcept {
  return static_cast<std::size_t>((width * samples_ * depth_ + 7) / 8);
}

std::size_t Png::pixel_size() const noexcept { return row_size(1); }

void Png::inflate(std::span<std::uint8_t> out) const {
  FileBytes stream = parts_.front();
  std::vector<std::uint8_t> joined;
  if (parts_.size() > 1) {
    joined.reserve(static_cast<std::size_t>(parts_.back().data() - stream.data()) + parts_.back().size());
    for (const FileBytes part : parts_) joined.insert(joined.end(), part.begin(), part.end());
    stream = joined;
  }
  // zlib may refuse a distance beyond the window that the stream declares, and libdeflate does not look.
  const unsigned window_bits = stream.empty() ? 0 : 8 + (stream[0] >> 4U);
  if (window_bits < 15 && out.size() > std::size_t{1} << window_bits) throw Declined("the PNG file's window is small");
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  if (libdeflate_zlib_decompress(inflater.get(), stream.data(), stream.size(), out.data(), out.size(), nullptr) !=
      LIBDEFLATE_SUCCESS) {
    throw Declined("the PNG file's pixels are damaged");
  }
}

void Png::read_samples(std::span<std::uint8_t> out) const {
  const std::size_t size = row_size(size_.width);
  const auto rows = static_cast<std::size_t>(size_.height);
  if (!is_plain() || out.size() != size * rows) throw std::invalid_argument("the output does not fit the PNG file");
  const auto filtered = uninitialised((size + 1) * rows);
  inflate({filtered.get(), (size + 1) * rows});
  const std::vector<std::uint8_t> zeros(size);
  for (std::size_t y = 0; y < rows; ++y) {
    undo_filter(&filtered[y * (size + 1)], y == 0 ? zeros.data() : &out[(y - 1) * size], &out[y * size], size,
                pixel_size());
  }
}

void Png::write_pixel(const std::uint8_t* row, int column, std::uint8_t* to, std::ptrdiff_t channel_stride) const {
  const std::ptrdiff_t bit = std::ptrdiff_t{column} * samples_ * depth_;
  const std::uint8_t* const from = row + bit / 8;
  const int brightest = (1 << std::min(depth_, 8)) - 1;
  const int value = depth_ < 8 ? (*from >> (8 - depth_ - bit % 8)) & brightest : *from;
  if (colour_type_ == has_palette) {
    const auto place = 3 * static_cast<std::size_t>(value);
    for (std::size_t channel = 0; channel < 3; ++channel, to += channel_stride) {
      *to = place + 2 < palette_.size() ? palette_[place + channel] : std::uint8_t{0};
    }
  } else if (samples_ >= 3) {
    for (std::ptrdiff_t channel = 0; channel < 3; ++channel) to[channel * channel_stride] = from[channel * depth_ / 8];
  } else if (samples_ == 1 && depth_ == 16) {
    *to = value == 0 ? from[1] : std::uint8_t{255};  // Pillow clips these, where it scales all other kinds.
  } else {
    *to = static_cast<std::uint8_t>(value * (255 / brightest));
  }
}

void Png::decode(Box box, const Planes& out, HuffmanCache* /*tables*/) {
  const std::span<const Pass> passes = is_interlaced_ ? std::span<const Pass>(adam7) : single_pass;
  std::size_t total = 0;
  for (const Pass& pass : passes) {
    const Size size = pass.size(size_);
    if (size.area() > 0) total += (row_size(size.width) + 1) * static_cast<std::size_t>(size.height);
  }
  const auto filtered = uninitialised(total);
  inflate({filtered.get(), total});
  const std::uint8_t* from = filtered.get();
  for (const Pass& pass : passes) {
    const Size size = pass.size(size_);
    std::vector<std::uint8_t> row(row_size(size.width));
    std::vector<std::uint8_t> above(row.size());
    for (int y = 0; y < size.height && size.width > 0; ++y, from += row.size() + 1, row.swap(above)) {
      undo_filter(from, above.data(), row.data(), row.size(), pixel_size());
      const int out_y = pass.top + y * pass.down - box.top;
      if (out_y < 0 || out_y >= box.height) continue;
      if (is_plain() && samples_ == 3) {
        kernels().split(&row[3 * static_cast<std::size_t>(box.left)], out.row(0, out_y), out.channel_stride, box.width);
        continue;
      }
      for (int x = 0; x < size.width; ++x) {
        const int out_x = pass.left + x * pass.across - box.left;
        if (out_x >= 0 && out_x < box.width) write_pixel(row.data(), x, out.row(0, out_y) + out_x, out.channel_stride);
      }
    }
  }
}

}  // namespace spawnloader::vision
