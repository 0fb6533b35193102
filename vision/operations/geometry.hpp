// The operations that move pixels, other than resizing.
#pragma once

#include "vision/operations/canvases.hpp"
#include "vision/operations/operations.hpp"

namespace spawnloader::vision {

/// The part of an input of this size that the part `wanted` of the padded image comes from. It is never empty.
Box source_of(const Pad& pad, Size input, Box wanted);
/// `in` is the part that `source_of` returned.
Planes apply(const Pad& pad, Size input, Box wanted, const Planes& in, Canvases& canvases);

Planes apply(const Flip& operation, const Planes& in, Canvases& canvases);
/// It needs the whole image.
Planes apply(const Warp& operation, const Planes& in, Canvases& canvases);

}  // namespace spawnloader::vision
