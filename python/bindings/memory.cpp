#include <cstring>

#include "bindings.hpp"
#include "spawnloader/shm/census.hpp"
#include "spawnloader/shm/segment.hpp"
#include "spawnloader/workers/system.hpp"
#include "tensors.hpp"

namespace spawnloader::python {
namespace {

struct Mapping {
  shm::Segment segment;
  bool read_only = false;

  std::byte* at(std::size_t offset, std::size_t size) const {
    if (offset > segment.size() || size > segment.size() - offset) throw py::index_error("outside the segment");
    return segment.bytes().data() + offset;
  }
};

// Releasing the GIL is worth its cost only for a copy or comparison that takes a while.
auto over_bytes(py::handle source, const auto& work) {
  const workers::Array array = from_buffer(source);
  const std::size_t size = array.format.bytes();
  if (size < (std::size_t{1} << 20)) return work(array.data.get(), size);
  const WithoutGil released;
  return work(array.data.get(), size);
}

py::buffer_info describe(std::byte* data, std::size_t size, bool read_only) {
  return {reinterpret_cast<std::uint8_t*>(data), static_cast<py::ssize_t>(size), read_only};
}

}  // namespace

py::object to_buffer(workers::Array array) { return py::memoryview(py::cast(std::move(array))); }

workers::Array from_buffer(py::handle object) {
  py::object view = checked(PyMemoryView_FromObject(object.ptr()));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  if (PyBuffer_IsContiguous(&buffer, 'A') == 0) throw py::value_error("the buffer is not contiguous");
  return {held_by(std::move(view), buffer.buf), workers::Format::contiguous(workers::Kind::opaque, 1, {buffer.len})};
}

void bind_memory(py::module_& module) {
  py::class_<workers::Array>(module, "Buffer", py::buffer_protocol()).def_buffer([](workers::Array& self) {
    return describe(self.data.get(), self.format.span(), false);
  });

  py::class_<Mapping>(module, "Segment", py::buffer_protocol())
      .def(py::init([](std::size_t size) { return Mapping{shm::Segment::create(size)}; }))
      .def_static("open",
                  [](const std::string& name, std::size_t size, bool copy_on_write) {
                    const auto access = copy_on_write ? shm::Access::copy_on_write : shm::Access::read_only;
                    return Mapping{shm::Segment::open(name, size, access), !copy_on_write};
                  })
      .def_property_readonly("name", [](const Mapping& self) { return self.segment.name(); })
      .def_property_readonly("size", [](const Mapping& self) { return self.segment.size(); })
      .def("write",
           [](const Mapping& self, std::size_t offset, py::handle source) {
             if (self.read_only) throw py::value_error("the segment is read-only");
             over_bytes(source, [&](const std::byte* data, std::size_t size) {
               if (size != 0) std::memcpy(self.at(offset, size), data, size);
             });
           })
      .def("holds",
           [](const Mapping& self, std::size_t offset, py::handle source) {
             return over_bytes(source, [&](const std::byte* data, std::size_t size) {
               return size == 0 || std::memcmp(self.at(offset, size), data, size) == 0;
             });
           })
      .def_buffer([](Mapping& self) { return describe(self.at(0, 0), self.segment.size(), self.read_only); });

  module.def("address_of",
             [](py::handle buffer) { return reinterpret_cast<std::uintptr_t>(from_buffer(buffer).data.get()); });
  module.def("bytes_of", [](py::handle tensor) { return to_buffer(from_tensor(tensor)); });
  module.def("census", [] {
    const shm::Census census = shm::census();
    return py::make_tuple(census.objects_made, census.segments, census.bytes);
  });
  module.def("inject_memory_failures", shm::inject_memory_failures);
  module.def("describe_system_memory", workers::describe_system_memory);
  module.def("commit_headroom", workers::commit_headroom);
  module.def("memory_headroom", workers::memory_headroom);
  module.def("private_memory", workers::private_memory);
  module.def("descendant_mark", workers::descendant_mark);
}

}  // namespace spawnloader::python
