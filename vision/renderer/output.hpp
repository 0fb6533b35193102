// Writes a finished image through the table, and erases its boxes.
#pragma once

#include "vision/renderer/renderer.hpp"

namespace spawnloader::vision {

/// `in` has the rendering's output shape, and its columns are contiguous. Throws `std::invalid_argument` for wrong
/// sizes.
void write_output(const Rendering& rendering, const Pixels& in, const Output& output);

}  // namespace spawnloader::vision
