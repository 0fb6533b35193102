// Declares the parts of the extension `spawnloader._vision`, and the helpers that they share.
#pragma once

#include <pybind11/pybind11.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "vision/decoding/jpeg.hpp"
#include "vision/steps/steps.hpp"

namespace spawnloader::python {

namespace py = pybind11;

/// Holds a Python object's buffer for a scope.
class Buffer {
 public:
  Buffer(py::handle exporter, int flags) {
    if (PyObject_GetBuffer(exporter.ptr(), &view_, flags) != 0) throw py::error_already_set();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  const Py_buffer* operator->() const noexcept { return &view_; }
  /// Only for a contiguous buffer.
  std::span<std::byte> bytes() const noexcept {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

using ShapeTuple = std::tuple<int, int, int>;

inline ShapeTuple to_tuple(vision::Shape shape) { return {shape.channels, shape.size.height, shape.size.width}; }

inline std::span<const std::uint8_t> file_in(std::string_view bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

/// Keeps the bytes alive that the decoder reads.
class JpegFile {
 public:
  JpegFile(py::bytes data, std::int64_t most_pixels) : data_(std::move(data)), jpeg_(file_in(data_), most_pixels) {}

  vision::Jpeg& jpeg() noexcept { return jpeg_; }

 private:
  py::bytes data_;
  vision::Jpeg jpeg_;
};

/// Converts a list of ints to places in a sequence of this length, in which negative ones count from the end. Returns
/// nothing if one is out of range or of another type.
std::optional<std::vector<Py_ssize_t>> read_indices(const py::list& indices, Py_ssize_t length);

/// Converts the records of spawnloader/_pipelines/engine/steps.py, whose classes and fields have the names of the C++
/// ones.
std::vector<vision::Step> read_steps(py::handle records);

void bind_convolution(py::module_& module);
void bind_files(py::module_& module);
void bind_gather(py::module_& module);
void bind_program(py::module_& module);

}  // namespace spawnloader::python
