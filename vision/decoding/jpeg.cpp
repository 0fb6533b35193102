// Drives libjpeg-turbo. Its errors are thrown through its frames, which have unwind tables on x86-64.
#include "vision/decoding/jpeg.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

// clang-format off: these need <cstdio>, and come in this order.
#include <jpeglib.h>
#include <jerror.h>
#include <jpegint.h>
// clang-format on

#include "vision/decoding/jpeg_markers.hpp"
#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {
namespace {

// Upsampling takes the edge of a cropped decoding for the edge of the image, and changes method for very narrow ones.
constexpr int chroma_margin = 4;
constexpr std::size_t rows_at_once = 16;

[[noreturn]] void throw_message(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  throw Declined(text.data());
}

void throw_on_warning(j_common_ptr info, int level) {
  if (level < 0) throw_message(info);
}

void throw_on_truncation(j_common_ptr info, int level) {
  if (level < 0 && info->err->msg_code == JWRN_JPEG_EOF) throw Declined("the JPEG file is truncated");
}

// Grey, 4:4:4, 4:2:2 or 4:2:0: the kinds that Pillow can write, and so the ones that can be checked against it.
bool has_common_sampling(const jpeg_decompress_struct& info) {
  const std::span parts(info.comp_info, static_cast<std::size_t>(info.num_components));
  const auto is_single = [](const jpeg_component_info& part) { return part.h_samp_factor * part.v_samp_factor == 1; };
  if (parts.size() == 1) return is_single(parts[0]);
  return info.jpeg_color_space == JCS_YCbCr && is_single(parts[1]) && is_single(parts[2]) &&
         parts[0].h_samp_factor <= 2 && parts[0].v_samp_factor <= parts[0].h_samp_factor;
}

// libjpeg smooths a progressive image that lacks scans, and each release does that in its own way.
bool has_all_scans(const jpeg_decompress_struct& info) {
  if (info.coef_bits == nullptr) return info.comps_in_scan == info.num_components;
  return std::all_of(info.coef_bits, info.coef_bits + info.num_components, [](const auto& missing_bits) {
    return std::ranges::all_of(missing_bits, [](int bits) { return bits == 0; });
  });
}

HuffmanTable::Definition definition_of(const JHUFF_TBL& table) {
  HuffmanTable::Definition definition;
  std::copy_n(&table.bits[1], definition.counts.size(), definition.counts.begin());
  std::copy_n(&table.huffval[0], std::accumulate(definition.counts.begin(), definition.counts.end(), 0),
              definition.symbols.begin());
  return definition;
}

/// While it exists, libjpeg gets the coefficients of a baseline file from a `ScanReader`.
class QuickScan {
 public:
  struct Damaged : std::exception {};

  /// The crop must have been set, from `first_column` on, and no row read.
  QuickScan(jpeg_decompress_struct& info, JDIMENSION first_column, HuffmanCache& tables)
      : reader_({info.src->next_input_byte, info.src->bytes_in_buffer}, info.restart_interval) {
    for (const int component : std::span(info.MCU_membership).first(static_cast<std::size_t>(info.blocks_in_MCU))) {
      const jpeg_component_info& part = *info.cur_comp_info[component];
      reader_.add_block(component, tables.get(definition_of(*info.dc_huff_tbl_ptrs[part.dc_tbl_no]), false),
                        tables.get(definition_of(*info.ac_huff_tbl_ptrs[part.ac_tbl_no]), true));
    }
    const auto unit_width = static_cast<JDIMENSION>(DCTSIZE * info.max_h_samp_factor);
    first_ = first_column / unit_width;
    last_ = (first_column + info.output_width - 1) / unit_width;
    info.client_data = this;
    info.entropy->decode_mcu = read_unit;
  }
  QuickScan(const QuickScan&) = delete;
  QuickScan& operator=(const QuickScan&) = delete;
  ~QuickScan() = default;

 private:
  static boolean read_unit(j_decompress_ptr info, JBLOCKROW* blocks) {
    QuickScan& self = *static_cast<QuickScan*>(info->client_data);
    const bool is_used = self.column_ >= self.first_ && self.column_ <= self.last_;
    if (++self.column_ == info->MCUs_per_row) self.column_ = 0;
    if (!self.reader_.read_unit(is_used ? blocks : nullptr)) throw Damaged();
    return TRUE;
  }

  ScanReader reader_;
  JDIMENSION column_ = 0;  // These three count units.
  JDIMENSION first_ = 0;
  JDIMENSION last_ = 0;
};

// Pillow takes all CMYK files for Adobe's, which are inverted.
void split_cmyk(const std::uint8_t* from, const Planes& out, int y) {
  for (int x = 0; x < out.shape.size.width; ++x, from += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      out.row(channel, y)[x] = static_cast<std::uint8_t>(from[3] - ((255 - from[channel]) * from[3] + 127) / 255);
    }
  }
}

}  // namespace

bool jpeg_has_simd() noexcept {
#ifdef WITH_SIMD
  return true;
#else
  return false;
#endif
}

struct Jpeg::State {
  State() { info.err = jpeg_std_error(&errors); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { jpeg_destroy_decompress(&info); }

  void read_header() {
    errors.error_exit = throw_message;
    errors.emit_message = accept != Accept::any ? throw_on_warning : throw_on_truncation;
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, file.data(), static_cast<unsigned long>(file.size()));
    jpeg_read_header(&info, TRUE);
  }

  /// Without `tables`, libjpeg reads the coefficients itself.
  void read_rows(Box box, const Planes& out, HuffmanCache* tables);

  std::span<const std::uint8_t> file;
  Accept accept = Accept::plain;
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  bool can_crop = false;
  bool reads_to_end = false;
};

Jpeg::Jpeg(std::span<const std::uint8_t> file, std::int64_t most_pixels, Accept accept)
    : state_(std::make_unique<State>()) {
  if (file.size() > 0x7FFFFFFF) throw Declined("the file is too large");
  try {
    has_metadata_ = check_markers(file);
  } catch (const Declined&) {
    if (accept != Accept::any) throw;
    state_->reads_to_end = true;
  }
  state_->file = file;
  state_->accept = accept;
  state_->read_header();
  jpeg_decompress_struct& info = state_->info;
  shape_ = {info.num_components == 1 ? 1 : 3,
            {static_cast<int>(info.image_height), static_cast<int>(info.image_width)}};
  if (shape_.size.area() > most_pixels) throw Declined("the image has too many pixels");
  if (info.num_components == 2 || info.num_components > 4) throw Declined("the JPEG file has unknown channels");
  const bool is_common = has_common_sampling(info);
  if (accept != Accept::any && !is_common) throw Declined("the JPEG file has unusual colours or subsampling");
  // This reads all the tables, and all of a progressive file, so decode() can meet no error that Pillow would raise.
  jpeg_start_decompress(&info);
  state_->can_crop = is_common && has_all_scans(info) && !state_->reads_to_end;
  if (accept != Accept::any && !state_->can_crop) throw Declined("the JPEG file lacks some scans");
}

Jpeg::~Jpeg() = default;

void Jpeg::decode(Box box, const Planes& out, HuffmanCache* tables) {
  const std::unique_ptr<State> state = std::move(state_);
  if (!state) throw Declined("the file has been decoded already");
  try {
    state->read_rows(box, out, state->info.progressive_mode == FALSE ? tables : nullptr);
  } catch (const QuickScan::Damaged&) {
    // Only libjpeg's own reader knows what libjpeg makes of damaged data.
    jpeg_destroy_decompress(&state->info);
    state->read_header();
    jpeg_start_decompress(&state->info);
    state->read_rows(box, out, nullptr);
  }
}

void Jpeg::State::read_rows(Box box, const Planes& out, HuffmanCache* tables) {
  const Size size{static_cast<int>(info.image_height), static_cast<int>(info.image_width)};
  JDIMENSION first_column = 0;
  std::optional<QuickScan> scan;
  if (can_crop) {
    first_column = static_cast<JDIMENSION>(std::max(box.left - chroma_margin, 0));
    auto columns = static_cast<JDIMENSION>(std::min(box.right() + chroma_margin, size.width)) - first_column;
    jpeg_crop_scanline(&info, &first_column, &columns);
    if (tables != nullptr) scan.emplace(info, first_column, *tables);
    if (box.top > 0) jpeg_skip_scanlines(&info, static_cast<JDIMENSION>(box.top));
  }
  const auto components = static_cast<std::size_t>(info.output_components);
  const std::size_t stride = (info.output_width * components + 63) / 32 * 32;
  std::vector<std::uint8_t> memory(stride * rows_at_once);
  std::array<JSAMPROW, rows_at_once> rows{};
  for (std::size_t i = 0; i < rows_at_once; ++i) rows[i] = &memory[i * stride];
  const std::size_t offset = (static_cast<std::size_t>(box.left) - first_column) * components;
  const auto end = static_cast<JDIMENSION>(reads_to_end ? size.height : box.bottom());
  while (info.output_scanline < end) {
    int y = static_cast<int>(info.output_scanline) - box.top;
    const JDIMENSION wanted = std::min<JDIMENSION>(rows_at_once, end - info.output_scanline);
    const JDIMENSION count = jpeg_read_scanlines(&info, rows.data(), wanted);
    for (JDIMENSION i = 0; i < count; ++i, ++y) {
      if (y < 0 || y >= box.height) continue;
      const std::uint8_t* const from = rows[i] + offset;
      if (components == 1) std::memcpy(out.row(0, y), from, static_cast<std::size_t>(box.width));
      if (components == 3) kernels().split(from, out.row(0, y), out.channel_stride, box.width);
      if (components == 4) split_cmyk(from, out, y);
    }
  }
}

}  // namespace spawnloader::vision
