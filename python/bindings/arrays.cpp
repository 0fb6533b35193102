#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "bindings.hpp"

namespace spawnloader::python {
namespace {

using workers::Array;

// Never released: a static's destructor would run after Python has gone.
py::handle torch_to_dlpack;
py::handle torch_from_dlpack;
py::handle torch_tensor_type;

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

bool add_row(Rows& rows, const DLTensor& view) {
  const auto kind = static_cast<workers::Kind>(view.dtype.code);
  const std::span shape(view.shape, static_cast<std::size_t>(view.ndim));
  const bool plain = view.device.device_type == kDLCPU && view.data != nullptr && view.dtype.lanes == 1 &&
                     kind < workers::Kind::count && kind != workers::Kind::complex && is_dense(view);
  if (!plain) return false;
  if (rows.data.empty())
    rows.format = workers::Format::contiguous(kind, view.dtype.bits / 8U, {shape.begin(), shape.end()});
  rows.data.push_back(static_cast<const std::byte*>(view.data) + view.byte_offset);
  return kind == rows.format.kind && view.dtype.bits == rows.format.item_size * 8 &&
         std::ranges::equal(shape, rows.format.shape);
}

bool add_row(Rows& rows, PyObject* tensor) {
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
  // DLPack tells of neither.
  if (!py::type::handle_of(tensor).is(torch_tensor_type) ||
      checked(PyObject_GetAttr(tensor, requires_grad)).ptr() != Py_False ||
      checked(PyObject_CallMethodNoArgs(tensor, is_neg)).ptr() != Py_False) {
    return false;
  }
  if (DLTensor view{}; torch_exchange != nullptr)
    return torch_exchange->view(tensor, &view) == 0 && add_row(rows, view);
  const auto capsule = py::reinterpret_steal<py::object>(PyObject_CallOneArg(torch_to_dlpack.ptr(), tensor));
  const void* const managed = capsule ? PyCapsule_GetPointer(capsule.ptr(), "dltensor") : nullptr;
  return managed != nullptr && add_row(rows, static_cast<const DLManagedTensor*>(managed)->dl_tensor);
}

struct Export {
  DLManagedTensor managed;
  Array array;
};

// A consumer renames the capsule, and then calls the deleter itself.
void drop_unless_consumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  managed->deleter(managed);
}

std::shared_ptr<std::byte> held_by(py::object owner, void* data) {
  return {std::make_shared<py::object>(std::move(owner)), static_cast<std::byte*>(data)};
}

}  // namespace

py::object text(std::string_view utf8) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows
  return checked(PyUnicode_DecodeUTF8(utf8.data(), std::ssize(utf8), "replace"));
}

std::optional<Rows> tensor_rows(py::handle samples) {
  const py::tuple all = checked(PySequence_Tuple(samples.ptr()));
  Rows rows;
  rows.data.reserve(all.size());
  for (const py::handle sample : all) {
    if (add_row(rows, sample.ptr())) continue;
    PyErr_Clear();  // torch.stack will say what is wrong.
    return std::nullopt;
  }
  return rows;
}

void use_dlpack(py::handle tensor_type, py::handle to_dlpack, py::handle from_dlpack) {
  const py::object table = py::getattr(tensor_type, "__dlpack_c_exchange_api__", py::none());
  if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0) {
    const auto* offered = static_cast<const Exchange*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (offered->major == 1 && offered->view != nullptr) torch_exchange = offered;
  }
  torch_tensor_type = tensor_type.inc_ref();
  torch_to_dlpack = to_dlpack.inc_ref();
  torch_from_dlpack = from_dlpack.inc_ref();
}

py::object to_tensor(Array array) {
  auto owner = std::make_unique<Export>(Export{.managed = {}, .array = std::move(array)});
  workers::Format& format = owner->array.format;
  DLTensor& tensor = owner->managed.dl_tensor;
  tensor.data = owner->array.data.get();
  tensor.device = {.device_type = kDLCPU, .device_id = 0};
  tensor.ndim = static_cast<int>(format.shape.size());
  tensor.dtype = {.code = static_cast<std::uint8_t>(format.kind),
                  .bits = static_cast<std::uint8_t>(format.item_size * 8),
                  .lanes = 1};
  tensor.shape = format.shape.data();
  tensor.strides = format.strides.data();
  owner->managed.manager_ctx = owner.get();
  owner->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); };
  const py::object capsule = checked(PyCapsule_New(&owner->managed, "dltensor", drop_unless_consumed));
  [[maybe_unused]] const Export* now_the_capsules = owner.release();
  return checked(PyObject_CallOneArg(torch_from_dlpack.ptr(), capsule.ptr()));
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
  return {held_by(std::move(capsule), static_cast<std::byte*>(view.data) + view.byte_offset), std::move(format)};
}

py::object to_buffer(Array array) { return py::memoryview(py::cast(std::move(array))); }

Array from_buffer(py::handle object) {
  py::object view = checked(PyMemoryView_FromObject(object.ptr()));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  if (PyBuffer_IsContiguous(&buffer, 'A') == 0) throw py::value_error("the buffer is not contiguous");
  return {held_by(std::move(view), buffer.buf), workers::Format::contiguous(workers::Kind::opaque, 1, {buffer.len})};
}

py::object encode_indices(py::handle indices) {
  const bool is_list = PyList_CheckExact(indices.ptr());
  const Py_ssize_t count = is_list ? PyList_GET_SIZE(indices.ptr()) : 1;
  py::object payload = checked(PyBytes_FromStringAndSize(nullptr, 1 + count * 8));
  char* out = PyBytes_AS_STRING(payload.ptr());
  *out++ = is_list ? 'L' : 'I';
  for (Py_ssize_t position = 0; position < count; ++position, out += 8) {
    PyObject* const item = is_list ? PyList_GET_ITEM(indices.ptr(), position) : indices.ptr();
    if (!PyLong_CheckExact(item)) return py::none();
    int overflow = 0;
    const std::int64_t index = PyLong_AsLongLongAndOverflow(item, &overflow);
    if (overflow != 0) return py::none();
    std::memcpy(out, &index, sizeof index);
  }
  return payload;
}

py::object decode_indices(std::string_view payload) {
  const auto read = [&](std::size_t position) {
    std::int64_t index = 0;
    std::memcpy(&index, payload.data() + 1 + position * sizeof index, sizeof index);
    return checked(PyLong_FromLongLong(index));
  };
  if (payload.starts_with('I') && payload.size() == 9) return read(0);
  if (!payload.starts_with('L') || payload.size() % 8 != 1) return py::bytes(payload);
  py::list indices(payload.size() / 8);
  for (std::size_t position = 0; position < payload.size() / 8; ++position) {
    PyList_SET_ITEM(indices.ptr(), static_cast<Py_ssize_t>(position), read(position).release().ptr());
  }
  return indices;
}

}  // namespace spawnloader::python
