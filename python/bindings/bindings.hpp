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

/// Python only passes it on.
struct HeldSegment {
  std::shared_ptr<const shm::Segment> segment;
};

void bind_cuda(py::module_& module);
void bind_memory(py::module_& module);
void bind_native(py::module_& module);
void bind_trainer(py::module_& module);
void bind_worker(py::module_& module);

/// A memoryview of an opaque leaf.
py::object to_buffer(workers::Array array);
/// Contiguous bytes as an opaque leaf. Drop it only with the GIL.
workers::Array from_buffer(py::handle object);

/// Indices as a task's payload: 'I' and one int64, or 'L' and any number of them. None for anything else.
py::object encode_indices(py::handle indices);
/// Returns any other payload as bytes.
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

/// A share in memory that a Python object owns. Drop it only with the GIL.
inline std::shared_ptr<std::byte> held_by(py::object owner, void* data) {
  return {std::make_shared<py::object>(std::move(owner)), static_cast<std::byte*>(data)};
}

/// Releases the GIL for a scope.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(WithoutGil&&) = delete;
  // Python ends a daemon thread that asks for the GIL during exit by unwinding it, which would abort the process.
  // Such a thread stops here instead.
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
