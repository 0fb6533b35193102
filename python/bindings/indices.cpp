// Encodes a task's integer indices without pickle.
#include <cstring>

#include "bindings.hpp"

namespace spawnloader::python {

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
