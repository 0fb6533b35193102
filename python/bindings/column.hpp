// Declares a column: the same part of each sample, which is stacked into one array.
#pragma once

#include <span>
#include <vector>

#include "bindings.hpp"

namespace spawnloader::python {

/// The leaf for a tensor with this NumPy array's memory and strides.
workers::Array from_array(py::handle array);

/// Holds samples that can be stacked by only copying their bytes.
class Column {
 public:
  /// What only the Python side can supply.
  struct Types {
    py::object array;   ///< numpy.ndarray
    py::object scalar;  ///< numpy.generic
    py::object light;   ///< The class of tensors in a host without torch, or None. Their data is in `_array`.
  };

  /// Returns nothing unless all samples are contiguous CPU tensors, arrays or numbers of one type and shape.
  static std::optional<Column> read(std::vector<py::object> samples, const Types& types);

  /// Returns the format of the stacked array.
  workers::Format format() const;
  void copy_to(std::byte* target) const;

 private:
  bool add_tensor(py::handle tensor);
  bool add_buffer(py::handle exporter, bool is_scalar);
  bool add_number(py::handle number);
  bool add_row(const void* data, workers::Kind kind, std::size_t item_size, std::span<const std::int64_t> shape);

  std::vector<py::object> samples_;  // These references keep the rows' memory alive.
  workers::Format row_;
  std::vector<const std::byte*> rows_;
  std::vector<std::int64_t> numbers_;  // Stores the values of scalars, which have no buffer that lasts.
};

}  // namespace spawnloader::python
