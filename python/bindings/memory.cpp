// Exposes segments, buffers and memory statistics to Python.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <future>
#include <span>
#include <thread>
#include <vector>

#include "bindings.hpp"
#include "shm/segment.hpp"
#include "shm/usage.hpp"
#include "tensors.hpp"
#include "workers/os/system.hpp"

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

using Work = bool (*)(std::byte* there, const std::byte* here, std::size_t size);

bool copy_bytes(std::byte* there, const std::byte* here, std::size_t size) {
  std::memcpy(there, here, size);
  return true;
}

bool same_bytes(std::byte* there, const std::byte* here, std::size_t size) {
  return std::memcmp(there, here, size) == 0;
}

/// Calls `work` for each part of the source and its place in the mapping, and returns whether all calls returned true.
/// A large source is split among threads, because one thread cannot use all the memory bandwidth.
bool all_parts(const Mapping& mapping, std::size_t offset, const std::byte* here, std::size_t size, Work work) {
  constexpr std::size_t min_size_without_gil = std::size_t{1} << 20;
  constexpr std::size_t min_size_per_thread = std::size_t{16} << 20;
  if (work == copy_bytes && mapping.read_only) throw py::value_error("the segment is read-only");
  if (size == 0) return true;
  std::byte* const there = mapping.at(offset, size);
  if (size < min_size_without_gil) return work(there, here, size);

  const WithoutGil released;
  const std::size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  const std::size_t part = std::max(size / threads + 1, min_size_per_thread);
  std::vector<std::future<bool>> others;
  for (std::size_t start = part; start < size; start += part) {
    others.push_back(std::async(work, there + start, here + start, std::min(part, size - start)));
  }
  const bool first = work(there, here, std::min(part, size));
  return first && std::ranges::all_of(others, [](std::future<bool>& other) { return other.get(); });
}

template <Work work>
bool for_buffer(const Mapping& mapping, std::size_t offset, py::handle source) {
  const workers::Array array = from_buffer(source);
  return all_parts(mapping, offset, array.data.get(), array.format.bytes(), work);
}

/// The table has three words for each region of this process's memory: its offset in the mapping, its start and its
/// end.
template <Work work>
bool for_regions(const Mapping& mapping, py::handle table) {
  using Row = std::array<std::uint64_t, 3>;
  const workers::Array rows = from_buffer(table);
  const auto is_done = [&](const Row& row) {
    return all_parts(mapping, row[0], std::bit_cast<const std::byte*>(row[1]), row[2] - row[1], work);
  };
  return std::ranges::all_of(
      std::span(reinterpret_cast<const Row*>(rows.data.get()), rows.format.bytes() / sizeof(Row)), is_done);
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
      .def("write", for_buffer<copy_bytes>)
      .def("equals", for_buffer<same_bytes>)
      .def("write_regions", for_regions<copy_bytes>)
      .def("equals_regions", for_regions<same_bytes>)
      .def_buffer([](Mapping& self) { return describe(self.at(0, 0), self.segment.size(), self.read_only); });

  module.def("address_of",
             [](py::handle buffer) { return reinterpret_cast<std::uintptr_t>(from_buffer(buffer).data.get()); });
  module.def("view_of_memory", [](std::uintptr_t address, py::ssize_t size) {
    return py::memoryview::from_memory(std::bit_cast<const void*>(address), size);
  });
  module.def("bytes_of", [](py::handle tensor) { return to_buffer(from_tensor(tensor)); });
  module.def("shared_memory_usage", [] {
    const shm::Usage now = shm::usage();
    return py::make_tuple(now.objects_made, now.segments, now.bytes);
  });
#ifdef SPAWNLOADER_TEST_HOOKS
  module.def("inject_memory_failures", shm::inject_memory_failures);
#endif
  module.def("describe_system_memory", workers::describe_system_memory);
  module.def("commit_headroom", workers::commit_headroom);
  module.def("memory_headroom", workers::memory_headroom);
  module.def("memory_limit_headroom", workers::memory_limit_headroom);
  module.def("usable_cores", workers::usable_cores);
  module.def("private_memory", workers::private_memory);
  module.def("descendant_mark", workers::descendant_mark);
}

}  // namespace spawnloader::python
