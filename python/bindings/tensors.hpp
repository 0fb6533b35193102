// Converts between torch tensors and arrays by DLPack, without linking libtorch.
#pragma once

#include <span>

#include "bindings.hpp"

namespace spawnloader::python {

/// Stores torch's tensor type and its two DLPack functions. Call it before the functions below.
///
/// `boolean_type` is torch.bool if this version of torch takes no booleans by DLPack, and otherwise None.
void use_dlpack(py::handle tensor_type, py::handle to_dlpack, py::handle from_dlpack, py::handle boolean_type);
py::object to_tensor(workers::Array array);
/// The array keeps the tensor's memory alive. Hold the GIL when destroying it.
workers::Array from_tensor(py::handle tensor);

/// A view of a tensor's bytes. It is valid while the tensor is alive and unchanged.
struct TensorView {
  const std::byte* data;
  workers::Kind kind;
  std::size_t item_size;
  std::span<const std::int64_t> shape;
  py::object owner;  ///< Owns the memory of `shape`. It is null if the tensor itself owns that.
};
/// Returns nothing unless the object is a contiguous CPU tensor that its bytes fully describe. A Python error may then
/// be set.
std::optional<TensorView> view_contiguous(py::handle tensor);

}  // namespace spawnloader::python
