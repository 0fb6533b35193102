// Writes a finished image through the table, and erases its boxes.
#pragma once

#include "vision/renderer.hpp"

namespace spawnloader::vision {

/// `in` has the plan's output shape, and its columns are contiguous. Throws `std::invalid_argument` for wrong sizes.
void write_output(const Plan& plan, const Pixels& in, const Output& output);

}  // namespace spawnloader::vision
