// Builds all kernels for one vector path, which the including file chooses with HWY_BASELINE_TARGETS. Each path is a
// file of its own, because MSVC sets the instruction set only for a whole file.
#pragma once

#ifdef _MSC_VER
#pragma fp_contract(off)  // Before Visual Studio 2022, /fp:precise may fuse a product with a sum.
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "vision/kernels/kernels.hpp"

#define HWY_COMPILE_ONLY_STATIC
#define HWY_IS_DEBUG_BUILD 0  // Its assertions would need Highway's library.
#include <hwy/highway.h>

#include "vision/kernels/kernels_colour.hpp"
#include "vision/kernels/kernels_convolution.hpp"
#include "vision/kernels/kernels_huffman.hpp"
#include "vision/kernels/kernels_layout.hpp"
#include "vision/kernels/kernels_png.hpp"
#include "vision/kernels/kernels_resize.hpp"
#include "vision/kernels/kernels_warp.hpp"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS, "Highway does not build this path with this compiler");

#define SPAWNLOADER_KERNELS(path) \
  {path::split,                   \
   path::merge,                   \
   path::mirror,                  \
   path::resize_width,            \
   path::resize_height,           \
   path::to_gray,                 \
   path::blend,                   \
   path::shift_hue,               \
   path::warp,                    \
   path::convolve_row,            \
   path::unfilter,                \
   path::read_block<true>,        \
   path::read_block<false>}
