// Makes and reads DLPack capsules, and uses torch's faster C interface where it exists.
#include "tensors.hpp"

#include <array>

#include "workers/memory/dlpack.hpp"

namespace spawnloader::python {
namespace {

using workers::Array;

// These references are never released, because a static object's destructor would run after Python has shut down.
py::handle torch_to_dlpack;
py::handle torch_from_dlpack;
py::handle torch_tensor_type;
py::handle torch_boolean_type;  // Null unless booleans must cross as bytes.

// The start of DLPack 1's table of C functions, which newer torch offers. It is ten times as quick as a capsule.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const void* older;
  std::array<const void*, 3> others;
  int (*view)(void* tensor, DLTensor* out);
};
const Exchange* torch_exchange = nullptr;

bool is_dense(const DLTensor& view) {
  std::int64_t step = 1;
  for (int axis = view.ndim; view.strides != nullptr && axis-- > 0; step *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != step) return false;
  }
  return true;
}

std::optional<TensorView> if_contiguous(const DLTensor& view, py::object owner) {
  const auto kind = static_cast<workers::Kind>(view.dtype.code);
  const bool plain = view.device.device_type == kDLCPU && view.data != nullptr && view.dtype.lanes == 1 &&
                     kind < workers::Kind::count && kind != workers::Kind::complex && is_dense(view);
  if (!plain) return std::nullopt;
  return TensorView{.data = static_cast<const std::byte*>(view.data) + view.byte_offset,
                    .kind = kind,
                    .item_size = view.dtype.bits / 8U,
                    .shape = {view.shape, static_cast<std::size_t>(view.ndim)},
                    .owner = std::move(owner)};
}

// A consumer renames the capsule, and then calls the deleter itself.
void drop_unless_consumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  managed->deleter(managed);
}

}  // namespace

std::optional<TensorView> view_contiguous(py::handle tensor) {
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
  // DLPack carries neither requires_grad nor the negative bit, so tensors with either are left to Python.
  if (!py::type::handle_of(tensor).is(torch_tensor_type) ||
      checked(PyObject_GetAttr(tensor.ptr(), requires_grad)).ptr() != Py_False ||
      checked(PyObject_CallMethodNoArgs(tensor.ptr(), is_neg)).ptr() != Py_False) {
    return std::nullopt;
  }
  if (DLTensor view{}; torch_exchange != nullptr)
    return torch_exchange->view(tensor.ptr(), &view) == 0 ? if_contiguous(view, {}) : std::nullopt;
  auto capsule = py::reinterpret_steal<py::object>(PyObject_CallOneArg(torch_to_dlpack.ptr(), tensor.ptr()));
  const void* const managed = capsule ? PyCapsule_GetPointer(capsule.ptr(), "dltensor") : nullptr;
  if (managed == nullptr) return std::nullopt;
  return if_contiguous(static_cast<const DLManagedTensor*>(managed)->dl_tensor, std::move(capsule));
}

void use_dlpack(py::handle tensor_type, py::handle to_dlpack, py::handle from_dlpack, py::handle boolean_type) {
  const py::object table = py::getattr(tensor_type, "__dlpack_c_exchange_api__", py::none());
  if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0) {
    const auto* offered = static_cast<const Exchange*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (offered->major == 1 && offered->view != nullptr) torch_exchange = offered;
  }
  torch_tensor_type = tensor_type.inc_ref();
  torch_to_dlpack = to_dlpack.inc_ref();
  torch_from_dlpack = from_dlpack.inc_ref();
  if (!boolean_type.is_none()) torch_boolean_type = boolean_type.inc_ref();
}

py::object to_tensor(Array array) {
  const bool as_bytes = torch_boolean_type && array.format.kind == workers::Kind::boolean;
  if (as_bytes) array.format.kind = workers::Kind::unsigned_integer;
  auto managed = workers::export_dlpack(std::move(array), {.device_type = kDLCPU, .device_id = 0});
  const py::object capsule = checked(PyCapsule_New(managed.get(), "dltensor", drop_unless_consumed));
  [[maybe_unused]] const DLManagedTensor* now_the_capsules = managed.release();
  py::object tensor = checked(PyObject_CallOneArg(torch_from_dlpack.ptr(), capsule.ptr()));
  if (as_bytes) return tensor.attr("view")(torch_boolean_type);
  return tensor;
}

Array from_tensor(py::handle tensor) {
  py::object capsule = checked(PyObject_CallOneArg(torch_to_dlpack.ptr(), tensor.ptr()));
  const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw py::error_already_set();
  const DLTensor& view = managed->dl_tensor;
  if (view.dtype.code >= static_cast<std::uint8_t>(workers::Kind::count) || view.dtype.lanes != 1) {
    throw py::type_error("a tensor of this dtype cannot be a leaf");
  }
  auto format = workers::Format::contiguous(static_cast<workers::Kind>(view.dtype.code), view.dtype.bits / 8U,
                                            {view.shape, view.shape + view.ndim});
  if (view.strides != nullptr) format.strides.assign(view.strides, view.strides + view.ndim);
  // Older torch exports the stride 1 for these axes.
  for (std::size_t axis = 0; axis < format.shape.size(); ++axis) {
    if (format.shape[axis] < 2) format.strides[axis] = tensor.attr("stride")(axis).cast<std::int64_t>();
  }
  return {held_by(std::move(capsule), static_cast<std::byte*>(view.data) + view.byte_offset), std::move(format)};
}

}  // namespace spawnloader::python
