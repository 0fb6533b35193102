// The operations that change values and leave pixels where they are.
#pragma once

#include "vision/operations/canvases.hpp"
#include "vision/operations/operations.hpp"

namespace spawnloader::vision {

Planes apply(const Grayscale& operation, const Planes& in, Canvases& canvases);
/// Contrast and sharpness need the whole image.
Planes apply(const Enhance& operation, const Planes& in, Canvases& canvases);
Planes apply(const ShiftHue& operation, const Planes& in, Canvases& canvases);
/// It needs the whole image.
Planes apply(const Tone& operation, const Planes& in, Canvases& canvases);

}  // namespace spawnloader::vision
