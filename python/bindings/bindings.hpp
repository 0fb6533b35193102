// Declares the parts of the _native extension, and the helpers that they share.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "shm/segment.hpp"
#include "workers/protocol/layout.hpp"

namespace spawnloader::python {

namespace py = pybind11;

/// Keeps a segment mapped. It is opaque to Python, which only passes it back.
struct HeldSegment {
  std::shared_ptr<const shm::Segment> segment;
};

void bind_cache(py::module_& module);
void bind_cuda(py::module_& module);
void bind_memory(py::module_& module);
void bind_native(py::module_& module);
void bind_system(py::module_& module);
void bind_objects(py::module_& module);
void bind_trainer(py::module_& module);
void bind_worker(py::module_& module);

/// Returns a memoryview of an opaque leaf.
py::object to_buffer(workers::Array array);
/// Wraps a contiguous buffer as an opaque leaf. Hold the GIL when destroying the result.
workers::Array from_buffer(py::handle object);

/// Encodes an int as 'I' and one int64, or a list of ints as 'L' and any number of them. Returns None for anything
/// else.
py::object encode_indices(py::handle indices);
/// Decodes what encode_indices() made, and returns any other payload as bytes.
py::object decode_indices(std::string_view payload);

inline py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline py::object text(std::string_view utf8) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows
  return checked(PyUnicode_DecodeUTF8(utf8.data(), std::ssize(utf8), "replace"));
}

inline std::vector<py::object> items_of(py::handle sequence) {
  const py::tuple all = checked(PySequence_Tuple(sequence.ptr()));
  std::vector<py::object> items;
  items.reserve(all.size());
  for (const py::handle item : all) items.push_back(py::reinterpret_borrow<py::object>(item));
  return items;
}

/// Returns a pointer to `data` that keeps its Python owner alive. Hold the GIL when destroying it.
inline std::shared_ptr<std::byte> held_by(py::object owner, void* data) {
  return {std::make_shared<py::object>(std::move(owner)), static_cast<std::byte*>(data)};
}

/// Releases the GIL for a scope.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(WithoutGil&&) = delete;
  // During interpreter exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
  // abort the process. Park's destructor makes such a thread sleep forever instead.
  // NOLINTNEXTLINE(bugprone-unsafe-to-allow-exceptions)
  ~WithoutGil() noexcept(false) {
    Park park;
    PyEval_RestoreThread(state_);
    park.armed = false;
  }

 private:
  struct Park {
    bool armed = true;
    ~Park() {
      while (armed) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  };

  PyThreadState* state_;
};

}  // namespace spawnloader::python
