// Has Highway build the kernels once for each vector path, and lists each build in a table.
#include "vision/kernels/kernels.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#define HWY_BASELINE_TARGETS HWY_SCALAR
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE4 | HWY_SCALAR))
#define HWY_BROKEN_EMU128 1   // So that the plain path is HWY_SCALAR.
#define HWY_IS_DEBUG_BUILD 0  // Its assertions would need Highway's library.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vision/kernels/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vision/kernels/kernels_colour.hpp"
#include "vision/kernels/kernels_huffman.hpp"
#include "vision/kernels/kernels_layout.hpp"
#include "vision/kernels/kernels_resize.hpp"

#if HWY_ONCE
namespace spawnloader::vision {

#define SPAWNLOADER_KERNELS(path)                                                               \
  {path::split, path::mirror,    path::resize_width,     path::resize_height,    path::to_gray, \
   path::blend, path::shift_hue, path::read_block<true>, path::read_block<false>}

const Kernels avx2_kernels SPAWNLOADER_KERNELS(N_AVX2);
const Kernels sse4_kernels SPAWNLOADER_KERNELS(N_SSE4);
const Kernels plain_kernels SPAWNLOADER_KERNELS(N_SCALAR);

}  // namespace spawnloader::vision
#endif
