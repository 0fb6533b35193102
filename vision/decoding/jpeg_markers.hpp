// Checks the structure of a JPEG file from end to end, without decoding it.
#pragma once

#include <cstdint>
#include <span>

namespace spawnloader::vision {

/// Throws `Declined` unless it is a Huffman-coded file with only well-formed segments, up to its end marker.
/// A decoding that stops early would not otherwise meet the truncation or the stray marker that Pillow reports.
/// Returns whether it has EXIF or other segments that Pillow parses, and may reject or warn of.
bool check_markers(std::span<const std::uint8_t> file);

}  // namespace spawnloader::vision
