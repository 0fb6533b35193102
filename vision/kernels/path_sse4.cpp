// The kernels for SSE4.
#define HWY_BASELINE_TARGETS HWY_SSE4
#include "vision/kernels/path.hpp"

namespace spawnloader::vision {

constinit const Kernels sse4_kernels SPAWNLOADER_KERNELS(N_SSE4);

}  // namespace spawnloader::vision
