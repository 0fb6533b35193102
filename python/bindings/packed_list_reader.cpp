// Makes items of a packed list. It checks every offset and count, because another process wrote them.
#include <cstring>

#include "packed_list.hpp"

namespace spawnloader::python {
namespace {

// NOLINTBEGIN(misc-no-recursion)
class ListReader {
 public:
  ListReader(std::string_view bytes, std::size_t offset, const py::list& table) : rest_(bytes), table_(&table) {
    take(offset);
  }

  template <class Number>
  Number get() {
    Number number{};
    std::memcpy(&number, take(sizeof number), sizeof number);
    return number;
  }

  py::object value() {
    switch (get<PackedTag>()) {
      case PackedTag::none:
        return py::none();
      case PackedTag::yes:
        return py::bool_(true);
      case PackedTag::no:
        return py::bool_(false);
      case PackedTag::integer:
        return checked(PyLong_FromLongLong(get<std::int64_t>()));
      case PackedTag::floating:
        return checked(PyFloat_FromDouble(get<double>()));
      case PackedTag::string:
        return blob(PyUnicode_FromStringAndSize);
      case PackedTag::bytes:
        return blob(PyBytes_FromStringAndSize);
      case PackedTag::tuple:
        return sequence(PyTuple_New, PyTuple_SetItem);
      case PackedTag::list:
        return sequence(PyList_New, PyList_SetItem);
      case PackedTag::dict:
        return dict();
      case PackedTag::instance:
        return instance();
      case PackedTag::call: {
        const py::object function = value();
        return checked(PyObject_CallObject(function.ptr(), value().ptr()));
      }
      case PackedTag::entry:
        return (*table_)[get<std::uint32_t>()];
    }
    throw py::value_error("a packed list is damaged");
  }

 private:
  const char* take(std::size_t size) {
    if (size > rest_.size()) throw py::value_error("a packed list is damaged");
    const char* const data = rest_.data();
    rest_.remove_prefix(size);
    return data;
  }

  py::object blob(const auto& make) {
    const auto size = get<std::uint32_t>();
    return checked(make(take(size), size));
  }

  py::object sequence(const auto& make, const auto& set) {
    const auto count = get<std::uint32_t>();
    py::object items = checked(make(count));
    for (std::uint32_t position = 0; position < count; ++position) set(items.ptr(), position, value().release().ptr());
    return items;
  }

  py::object dict() {
    py::dict items;
    for (auto count = get<std::uint32_t>(); count > 0; --count) {
      const py::object key = value();
      items[key] = value();
    }
    return items;
  }

  py::object instance() {
    const py::type type = value();
    py::object made =
        checked(PyBaseObject_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), py::tuple().ptr(), nullptr));
    if (PyObject_GenericSetDict(made.ptr(), value().ptr(), nullptr) != 0) throw py::error_already_set();
    return made;
  }

  std::string_view rest_;
  const py::list* table_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

py::list unpack_items(py::handle packed, const py::list& table, const py::dict& made, std::size_t start,
                      std::size_t stop) {
  if (!PyMemoryView_Check(packed.ptr())) throw py::type_error("a packed list must be a memoryview");
  const Py_buffer& view = *PyMemoryView_GET_BUFFER(packed.ptr());
  const std::string_view bytes(static_cast<const char*>(view.buf), static_cast<std::size_t>(view.len));
  if (start > stop || stop > ListReader(bytes, 0, table).get<std::uint64_t>())
    throw py::index_error("list index out of range");
  py::list items;
  ListReader offsets(bytes, (start + 1) * sizeof(std::uint64_t), table);
  for (std::size_t position = start; position < stop; ++position) {
    const auto offset = offsets.get<std::uint64_t>();
    ListReader reader(bytes, offset & ~packed_mutable_bit, table);
    if ((offset & packed_mutable_bit) == 0) {
      items.append(reader.value());
      continue;
    }
    const py::int_ key(position);
    // With setdefault, two threads that make the same item at once both get the first.
    items.append(made.contains(key) ? py::object(made[key]) : made.attr("setdefault")(key, reader.value()));
  }
  return items;
}

}  // namespace spawnloader::python
