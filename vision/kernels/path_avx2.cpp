// The kernels for AVX2.
#if defined(_MSC_VER) && !defined(__AVX2__)
#error "Without /arch:AVX2, MSVC mixes the SSE and AVX encodings, which is very slow."
#endif

#define HWY_BASELINE_TARGETS HWY_AVX2
#include "vision/kernels/path.hpp"

namespace spawnloader::vision {

constinit const Kernels avx2_kernels SPAWNLOADER_KERNELS(N_AVX2);

}  // namespace spawnloader::vision
