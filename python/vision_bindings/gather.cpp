// Takes a batch's items out of a list or an array. Where Python might do something else, the result is None or False.
#include <cstring>

#include "bindings.hpp"
#include "vision/kernels/cpu.hpp"

namespace spawnloader::python {
namespace {

constexpr std::size_t rows_ahead = 8;

std::optional<long long> read_integer(PyObject* item) {
  if (!PyLong_CheckExact(item)) return std::nullopt;
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(item, &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

/// `[sequence[index] for index in indices]`
py::object pick(py::handle sequence, const py::list& indices) {
  const auto places = read_indices(indices, static_cast<Py_ssize_t>(py::len(sequence)));
  if (!places) return py::none();
  py::list items(places->size());
  Py_ssize_t position = 0;
  for (const Py_ssize_t place : *places) {
    PyObject* const item = PySequence_GetItem(sequence.ptr(), place);
    if (item == nullptr) throw py::error_already_set();
    PyList_SET_ITEM(items.ptr(), position++, item);
  }
  return items;
}

/// Writes a list of ints as int64.
bool write_integers(const py::list& values, py::handle out) {
  const Buffer buffer(out, PyBUF_WRITABLE);
  if (buffer.bytes().size() != values.size() * sizeof(std::int64_t)) throw py::value_error("the output does not fit");
  std::byte* to = buffer.bytes().data();
  for (const py::handle item : values) {
    const auto value = read_integer(item.ptr());
    if (!value) return false;
    std::memcpy(to, &*value, sizeof(std::int64_t));
    to += sizeof(std::int64_t);
  }
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each axis.
std::byte* copy_strided(const std::byte* from, const Buffer& array, int axis, int dense_axis, std::size_t run,
                        std::byte* to) {
  if (axis == dense_axis) return static_cast<std::byte*>(std::memcpy(to, from, run)) + run;
  for (Py_ssize_t i = 0; i < array->shape[axis]; ++i) {
    to = copy_strided(from + i * array->strides[axis], array, axis + 1, dense_axis, run, to);
  }
  return to;
}

/// Writes `array[indices]`, contiguous. Unlike NumPy's `take`, it needs no array of indices and never copies `array`.
bool gather(py::handle source, const py::list& indices, py::handle out) {
  const Buffer array(source, PyBUF_STRIDES);
  const Buffer buffer(out, PyBUF_WRITABLE);
  if (array->ndim < 1) throw py::value_error("the array has no rows");
  const auto places = read_indices(indices, array->shape[0]);
  if (!places) return false;
  Py_ssize_t run = array->itemsize;
  int dense_axis = array->ndim;
  for (; dense_axis > 1 && array->strides[dense_axis - 1] == run; --dense_axis) run *= array->shape[dense_axis - 1];
  if (!places->empty() && buffer->len != array->len / array->shape[0] * std::ssize(*places)) {
    throw py::value_error("the output does not fit");
  }
  std::byte* to = buffer.bytes().data();
  const auto row = [&](std::size_t i) {
    return static_cast<const std::byte*>(array->buf) + (*places)[i] * array->strides[0];
  };
  for (std::size_t i = 0; i < places->size(); ++i) {
    if (i + rows_ahead < places->size() && run > 0) vision::prefetch(row(i + rows_ahead), run);
    to = copy_strided(row(i), array, 1, dense_axis, static_cast<std::size_t>(run), to);
  }
  return true;
}

}  // namespace

std::optional<std::vector<Py_ssize_t>> read_indices(const py::list& indices, Py_ssize_t length) {
  std::vector<Py_ssize_t> places(indices.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto index = read_integer(PyList_GET_ITEM(indices.ptr(), static_cast<Py_ssize_t>(i)));
    if (!index || *index < -length || *index >= length) return std::nullopt;
    places[i] = static_cast<Py_ssize_t>(*index < 0 ? *index + length : *index);
  }
  return places;
}

void bind_gather(py::module_& module) {
  module.def("pick", pick);
  module.def("write_integers", write_integers);
  module.def("gather", gather);
}

}  // namespace spawnloader::python
