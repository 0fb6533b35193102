// Defines the _native extension module, and translates system errors into Python exceptions.
#include <cerrno>
#include <system_error>
#include <utility>

#include "bindings.hpp"
#include "shm/segment.hpp"
#include "tensors.hpp"

namespace {

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const std::system_error& error) {
    if (spawnloader::shm::lacks_descriptors(error)) {
      const auto advice = std::string(error.what()) + ". Raise the limit with ulimit -n, or lower num_workers";
      return PyErr_SetObject(PyExc_OSError, pybind11::make_tuple(EMFILE, spawnloader::python::text(advice)).ptr());
    }
    // The message may be invalid UTF-8, because Windows writes it in the system's code page.
    const auto message = spawnloader::python::text(error.what());
    PyErr_SetObject(spawnloader::shm::is_exhaustion(error) ? PyExc_MemoryError : PyExc_OSError, message.ptr());
  }
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  using namespace spawnloader::python;
  py::register_local_exception_translator(translate);
  module.def("use_dlpack", use_dlpack);
  module.def("encode_indices", encode_indices);
  module.def("decode_indices", decode_indices);
  bind_objects(module);
  bind_memory(module);
  bind_cache(module);
  bind_system(module);
  bind_trainer(module);
  bind_worker(module);
  bind_native(module);
  bind_cuda(module);
}
