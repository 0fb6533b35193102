// Exposes the questions about this process that Python's own library cannot ask.
#include "workers/os/system.hpp"

#include <pybind11/stl.h>

#include <bit>

#include "bindings.hpp"
#ifdef _WIN32
#include "workers/os/dlls_windows.hpp"
#include "workers/os/files_windows.hpp"
#endif

namespace spawnloader::python {

void bind_system(py::module_& module) {
  module.def("read_word", workers::read_word);
  module.def("count_handles", workers::count_handles);
  module.def("is_under_wine", workers::is_under_wine);
#ifdef _WIN32
  module.def("loaded_dlls", workers::loaded_dlls);
  module.def("load_dll_first", workers::load_dll_first);
  module.def("file_of_handle",
             [](std::intptr_t handle) { return workers::file_of_handle(std::bit_cast<void*>(handle)); });
  module.def("file_mapped_at", [](std::uintptr_t at) { return workers::file_mapped_at(std::bit_cast<void*>(at)); });
  module.def("open_files", workers::open_files);
  module.def("is_file_open", workers::is_file_open, py::arg("path"), py::arg("for_writing"));
#endif
}

}  // namespace spawnloader::python
