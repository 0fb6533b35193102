# Only cuda.h: the driver itself is loaded at run time. NVIDIA's package on PyPI has it too.
include(HeaderLibrary)
find_path(CudaDriver_INCLUDE_DIR cuda.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH
  PATHS /usr/local/cuda
  PATH_SUFFIXES include nvidia/cuda_runtime/include)
find_header_library(CudaDriver cuda.h)
