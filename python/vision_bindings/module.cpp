// Defines the extension `spawnloader._vision`. It is apart from `_native` so that only workers with images load it.
#include <pybind11/stl.h>

#include "bindings.hpp"
#include "vision/decoding/jpeg.hpp"
#include "vision/kernels/cpu.hpp"

PYBIND11_MODULE(_vision, module) {
  module.def("vector_paths", spawnloader::vision::vector_paths);
#ifdef SPAWNLOADER_TEST_HOOKS
  module.def("use_vector_path", spawnloader::vision::use_vector_path);
#endif
  module.def("jpeg_has_simd", spawnloader::vision::jpeg_has_simd);
  spawnloader::python::bind_convolution(module);
  spawnloader::python::bind_files(module);
  spawnloader::python::bind_gather(module);
  spawnloader::python::bind_program(module);
}
