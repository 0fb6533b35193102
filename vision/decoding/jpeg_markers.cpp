// Walks a JPEG file's segments and scans.
#include "vision/decoding/jpeg_markers.hpp"

#include <cstring>

#include "vision/image.hpp"

namespace spawnloader::vision {
namespace {

enum Marker : std::uint8_t {
  baseline_frame = 0xC0,
  progressive_frame = 0xC2,
  huffman_tables = 0xC4,
  first_restart = 0xD0,
  start_of_image = 0xD8,
  end_of_image = 0xD9,
  start_of_scan = 0xDA,
  quantization_tables = 0xDB,
  restart_interval = 0xDD,
  first_application = 0xE0,
  last_application = 0xEF,
  comment = 0xFE,
};

using Bytes = std::span<const std::uint8_t>;

// Returns what follows the coded data. Restart markers must be in order, or libjpeg would search for the right one.
Bytes skip_scan(Bytes rest, bool has_restarts) {
  for (unsigned restarts = 0; rest.size() >= 2; rest = rest.subspan(2)) {
    const auto* const found = static_cast<const std::uint8_t*>(std::memchr(rest.data(), 0xFF, rest.size() - 1));
    if (found == nullptr) break;
    rest = rest.subspan(static_cast<std::size_t>(found - rest.data()));
    if (rest[1] == 0) continue;
    if (!has_restarts || rest[1] != first_restart + restarts++ % 8) return rest;
  }
  throw Declined("the JPEG file is truncated");
}

bool is_plain_jfif(std::uint8_t marker, Bytes body) {
  return marker == first_application && body.size() >= 14 && std::memcmp(body.data(), "JFIF", 5) == 0;
}

}  // namespace

bool check_markers(Bytes file) {
  if (file.size() < 2 || file[0] != 0xFF || file[1] != start_of_image) throw Declined("it is not a JPEG file");
  int scans = 0;
  bool progressive = false;
  bool has_restarts = false;
  bool has_metadata = false;
  for (Bytes rest = file.subspan(2);;) {
    if (rest.size() < 2 || rest[0] != 0xFF) throw Declined("the JPEG file is truncated, or has stray bytes");
    const std::uint8_t marker = rest[1];
    if (marker == end_of_image) return has_metadata;
    if (scans != 0 && !progressive) throw Declined("the JPEG file goes on after its scan");
    const std::size_t length = rest.size() < 4 ? 0 : std::size_t{rest[2]} * 256 + rest[3];
    if (length < 2 || length + 2 > rest.size()) throw Declined("a segment of the JPEG file is cut short");
    const Bytes body = rest.subspan(4, length - 2);
    rest = rest.subspan(length + 2);
    if (marker == start_of_scan) {
      ++scans;
      rest = skip_scan(rest, has_restarts);
    } else if (marker >= baseline_frame && marker <= progressive_frame) {
      progressive = marker == progressive_frame;
    } else if (marker == restart_interval) {
      has_restarts = body.size() == 2 && (body[0] != 0 || body[1] != 0);
    } else if (marker >= first_application && marker <= last_application) {
      has_metadata = has_metadata || !is_plain_jfif(marker, body);
    } else if (marker != huffman_tables && marker != quantization_tables && marker != comment) {
      throw Declined("the JPEG file has an unusual segment");
    }
  }
}

}  // namespace spawnloader::vision
