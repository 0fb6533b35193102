// Exposes the shared cache to Python. Keys are strings of 16 bytes. Every call holds the GIL, which is its lock.
#include "shm/cache.hpp"

#include <pybind11/functional.h>

#include <cstring>
#include <string_view>

#include "bindings.hpp"
#include "shm/cache_growth.hpp"

namespace spawnloader::python {
namespace {

using shm::Cache;

Cache::Bytes bytes_in(std::string_view bytes) { return std::as_bytes(std::span(bytes)); }
Cache::Bytes bytes_in(const workers::Array& array) { return {array.data.get(), array.format.bytes()}; }
py::bytes copy_of(Cache::Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

Cache::Key key_in(std::string_view bytes) {
  Cache::Key key;
  if (bytes.size() != sizeof key) throw py::value_error("a key has 16 bytes");
  std::memcpy(static_cast<void*>(&key), bytes.data(), sizeof key);
  return key;
}

py::object find_entry(Cache& cache, std::string_view key) {
  auto entry = cache.find(key_in(key));
  if (!entry) return py::none();
  const py::bytes note = copy_of(entry->note);
  return py::make_tuple(note, py::memoryview(py::cast(std::move(*entry))));
}

}  // namespace

void bind_cache(py::module_& module) {
  py::class_<Cache::Entry>(module, "CacheEntry", py::buffer_protocol()).def_buffer([](const Cache::Entry& self) {
    return py::buffer_info(reinterpret_cast<const std::uint8_t*>(self.data.data()), std::ssize(self.data));
  });
  py::class_<Cache>(module, "Cache")
      .def(py::init(&Cache::create))
      .def_static("open", &Cache::open)
      .def_property_readonly("location",
                             [](const Cache& self) { return py::make_tuple(self.index().name(), self.index().size()); })
      .def("key",
           [](const Cache& self, py::handle content, std::string_view context) {
             const Cache::Key key = self.key(bytes_in(from_buffer(content)), bytes_in(context));
             return copy_of(std::as_bytes(std::span(&key, 1)));
           })
      .def("find", find_entry)
      .def("see", [](Cache& self, std::string_view file,
                     std::string_view use) { return static_cast<int>(self.see(key_in(file), bytes_in(use))); })
      .def("note_need", [](Cache& self, std::string_view file, bool is_derived,
                           std::uint64_t size) { self.note_need(key_in(file), is_derived, size); })
      .def("admits", &Cache::admits)
      .def("store",
           [](Cache& self, std::string_view key, std::string_view note, py::handle data, bool is_first_sight) {
             return self.store(key_in(key), bytes_in(note), bytes_in(from_buffer(data)), is_first_sight);
           })
      .def("forget_removed", &Cache::forget_removed)
      .def("counters",
           [](const Cache& self) {
             const Cache::Counters now = self.counters();
             return py::make_tuple(now.capacity, now.used, now.room, now.offered, now.offered_again, now.largest,
                                   now.needed);
           })
      .def("is_closed", &Cache::is_closed)
      .def("needed_budget", &shm::needed_budget)
      .def("make_room", &shm::make_room)
      .def("close", &Cache::close);
  py::class_<shm::CacheGrowth>(module, "CacheGrowth")
      .def(py::init<shm::Headroom>())
      .def("begin_epoch", &shm::CacheGrowth::begin_epoch)
      .def("after_batch", &shm::CacheGrowth::after_batch)
      .def("grow", &shm::CacheGrowth::grow);
}

}  // namespace spawnloader::python
