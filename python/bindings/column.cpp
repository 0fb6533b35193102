// Finds the bytes of each tensor, array or number in a column, and stacks them.
#include "column.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tensors.hpp"
#include "workers/host/packer.hpp"

namespace spawnloader::python {
namespace {

using workers::Kind;

// Returns the kind for a buffer's format string. The types that some versions of torch lack are left out.
std::optional<Kind> kind_of(std::string_view format) {
  if (format.size() != 1) return std::nullopt;
  if (std::string_view("bhilq").find(format) != std::string_view::npos) return Kind::integer;
  if (std::string_view("efd").find(format) != std::string_view::npos) return Kind::floating;
  if (format == "B") return Kind::unsigned_integer;
  return format == "?" ? std::optional(Kind::boolean) : std::nullopt;
}

bool is_instance(py::handle object, py::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

}  // namespace

workers::Array from_array(py::handle array) {
  py::object view = checked(PyMemoryView_FromObject(array.ptr()));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  const auto kind = kind_of(buffer.format);
  if (!kind) throw py::type_error("an array of this dtype cannot be a tensor");
  auto format = workers::Format::contiguous(*kind, static_cast<std::size_t>(buffer.itemsize),
                                            {buffer.shape, buffer.shape + buffer.ndim});
  // In a buffer, NumPy gives other strides to the dimensions of length one.
  format.strides.clear();
  for (const py::handle step : array.attr("strides"))
    format.strides.push_back(step.cast<Py_ssize_t>() / buffer.itemsize);
  return {held_by(std::move(view), buffer.buf), std::move(format)};
}

std::optional<Column> Column::read(std::vector<py::object> samples, const Types& types) {
  if (samples.empty()) return std::nullopt;
  static PyObject* const array_name = PyUnicode_InternFromString("_array");
  if (std::ranges::all_of(samples, [&](py::handle each) { return py::type::handle_of(each).is(types.light); })) {
    for (py::object& sample : samples) sample = checked(PyObject_GetAttr(sample.ptr(), array_name));
  }
  const py::handle first = samples[0];
  const bool is_number = PyLong_CheckExact(first.ptr()) || PyFloat_CheckExact(first.ptr()) || PyBool_Check(first.ptr());
  const bool is_scalar = is_instance(first, types.scalar);
  const bool is_buffer = is_scalar || is_instance(first, types.array);
  Column column;
  column.rows_.reserve(samples.size());
  if (is_number || is_scalar) column.numbers_.reserve(samples.size());
  for (const py::handle sample : samples) {
    if (Py_TYPE(sample.ptr()) != Py_TYPE(first.ptr())) return std::nullopt;
    if (is_number   ? column.add_number(sample)
        : is_buffer ? column.add_buffer(sample, is_scalar)
                    : column.add_tensor(sample))
      continue;
    PyErr_Clear();  // torch's own collation runs instead, and reports any real error.
    return std::nullopt;
  }
  column.samples_ = std::move(samples);
  return column;
}

bool Column::add_row(const void* data, Kind kind, std::size_t item_size, std::span<const std::int64_t> shape) {
  if (rows_.empty()) row_ = workers::Format::contiguous(kind, item_size, {shape.begin(), shape.end()});
  rows_.push_back(static_cast<const std::byte*>(data));
  return kind == row_.kind && item_size == row_.item_size && std::ranges::equal(shape, row_.shape);
}

bool Column::add_tensor(py::handle tensor) {
  const auto view = view_contiguous(tensor);
  return view && add_row(view->data, view->kind, view->item_size, view->shape);
}

bool Column::add_buffer(py::handle exporter, bool is_scalar) {
  Py_buffer view{};
  if (PyObject_GetBuffer(exporter.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) return false;
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&view, &PyBuffer_Release);
  const auto kind = kind_of(view.format);
  // A NumPy scalar whose buffer has a shape is a datetime64 or timedelta64, which exports its raw bytes.
  if (!kind || view.len == 0 || (is_scalar && view.ndim != 0)) return false;
  const auto item_size = static_cast<std::size_t>(view.itemsize);
  const std::vector<std::int64_t> shape(view.shape, view.shape + view.ndim);
  const void* const data = is_scalar ? std::memcpy(&numbers_.emplace_back(), view.buf, item_size) : view.buf;
  return add_row(data, *kind, item_size, shape);
}

bool Column::add_number(py::handle number) {
  std::int64_t& bits = numbers_.emplace_back();
  if (PyFloat_CheckExact(number.ptr())) {
    bits = std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(number.ptr()));
    return add_row(&bits, Kind::floating, sizeof bits, {});
  }
  static_assert(std::endian::native == std::endian::little, "a boolean is the first byte of its integer");
  int overflow = 0;
  bits = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (PyBool_Check(number.ptr())) return add_row(&bits, Kind::boolean, 1, {});
  return overflow == 0 && add_row(&bits, Kind::integer, sizeof bits, {});
}

workers::Format Column::format() const { return stacked(row_, std::ssize(rows_)); }

void Column::copy_to(std::byte* target) const { workers::stack(rows_, row_.bytes(), target); }

}  // namespace spawnloader::python
