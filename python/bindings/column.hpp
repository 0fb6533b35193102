#pragma once

#include <span>
#include <vector>

#include "bindings.hpp"

namespace spawnloader::python {

/// The same part of each sample, where stacking them takes only a copy of their bytes.
class Column {
 public:
  /// What only Python can tell.
  struct Types {
    py::object array;   ///< numpy.ndarray
    py::object scalar;  ///< numpy.generic
    bool booleans;      ///< Whether this torch takes them by DLPack.
  };

  /// Nothing unless all are contiguous CPU tensors, arrays or numbers, of one type and shape.
  static std::optional<Column> read(std::vector<py::object> samples, const Types& types);

  /// Of the stack.
  workers::Format format() const;
  void copy_to(std::byte* target) const;

 private:
  bool add_tensor(py::handle tensor);
  bool add_buffer(py::handle exporter, bool is_scalar);
  bool add_number(py::handle number);
  bool add_row(const void* data, workers::Kind kind, std::size_t item_size, std::span<const std::int64_t> shape);

  std::vector<py::object> samples_;  // They keep the rows alive.
  workers::Format row_;
  std::vector<const std::byte*> rows_;
  std::vector<std::int64_t> numbers_;  // The bytes of rows that have none of their own.
};

}  // namespace spawnloader::python
