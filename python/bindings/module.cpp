// Defines the _native extension module, and translates system errors into Python exceptions.
#include <algorithm>
#include <cerrno>
#include <span>
#include <system_error>
#include <utility>

#include "bindings.hpp"
#include "packed_list.hpp"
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

// CPython finalizes an object only once, so running an empty finalizer now keeps __del__ from running later.
void skip_finalizer(pybind11::handle value) {
  auto& finalize = Py_TYPE(value.ptr())->tp_finalize;
  const auto real = std::exchange(finalize, +[](PyObject* /*value*/) {});
  PyObject_CallFinalizer(value.ptr());
  finalize = real;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  using namespace spawnloader::python;
  py::register_local_exception_translator(translate);
  module.def("use_dlpack", use_dlpack);
  module.def("encode_indices", encode_indices);
  module.def("decode_indices", decode_indices);
  module.def("pack_list", pack_list);
  module.def("unpack_items", unpack_items);
  module.def("have_same_items", [](const py::list& one, const py::list& other) {
    const auto items = [](const py::list& list) { return std::span(PySequence_Fast_ITEMS(list.ptr()), list.size()); };
    return std::ranges::equal(items(one), items(other));
  });
  module.def("skip_finalizer", skip_finalizer);
  bind_memory(module);
  bind_system(module);
  bind_trainer(module);
  bind_worker(module);
  bind_native(module);
  bind_cuda(module);
}
