#pragma once

#include <span>

#include "bindings.hpp"

namespace spawnloader::python {

/// Tensors cross by DLPack, through the two torch functions that this is given.
void use_dlpack(py::handle tensor_type, py::handle to_dlpack, py::handle from_dlpack);
py::object to_tensor(workers::Array array);
/// The array keeps the tensor's memory alive. Drop it only with the GIL.
workers::Array from_tensor(py::handle tensor);

/// Valid while the tensor is left alone.
struct TensorView {
  const std::byte* data;
  workers::Kind kind;
  std::size_t item_size;
  std::span<const std::int64_t> shape;
  py::object owner;  ///< Of the shape, unless the tensor is.
};
/// Nothing unless it is a contiguous CPU tensor that is only its bytes. A Python error may then be set.
std::optional<TensorView> view_contiguous(py::handle tensor);

}  // namespace spawnloader::python
