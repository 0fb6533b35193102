// The kernels without vectors.
#define HWY_BASELINE_TARGETS HWY_SCALAR
#include "vision/kernels/path.hpp"

namespace spawnloader::vision {

constinit const Kernels plain_kernels SPAWNLOADER_KERNELS(N_SCALAR);

}  // namespace spawnloader::vision
