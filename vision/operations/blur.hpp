// torchvision's `gaussian_blur` of an 8-bit image.
#pragma once

#include "vision/operations/canvases.hpp"
#include "vision/operations/operations.hpp"

namespace spawnloader::vision {

/// It needs the whole image, which must be larger than half the window.
Planes apply(const Blur& operation, const Planes& in, Canvases& canvases);

}  // namespace spawnloader::vision
