// Packs the items of a list. An object that is reached twice goes into the table, so that it stays one object.
#include <cmath>
#include <cstring>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "packed_list.hpp"

namespace spawnloader::python {
namespace {

// Repeating a constant that is smaller than this costs less than looking for its other uses.
constexpr std::size_t small_constant_bytes = 256;
constexpr std::size_t most_keys_in_table = 1024;
constexpr int deepest_packed_value = 32;

// NOLINTBEGIN(misc-no-recursion)
class ListWriter {
 public:
  ListWriter(py::object describe, std::unordered_set<PyObject*>& repeated)
      : describe_(std::move(describe)), repeated_(&repeated) {}

  py::tuple write(const py::list& items) {
    const std::uint64_t count = items.size();
    put(count);
    out_.resize((count + 2) * sizeof count);
    bool any_mutable = false;
    for (std::size_t position = 0; position <= count; ++position) {
      std::uint64_t offset = out_.size();
      if (items.size() != count) throw std::runtime_error("a list changed size while it was packed");
      if (position < count && value(PyList_GET_ITEM(items.ptr(), static_cast<Py_ssize_t>(position)), 0)) {
        any_mutable = true;
        offset |= packed_mutable_bit;
      }
      std::memcpy(&out_[(position + 1) * sizeof offset], &offset, sizeof offset);
    }
    const auto size = std::ssize(out_);
    const auto owner = std::make_shared<std::string>(std::move(out_));
    workers::Array array{{owner, reinterpret_cast<std::byte*>(owner->data())},
                         workers::Format::contiguous(workers::Kind::opaque, 1, {size})};
    return py::make_tuple(to_buffer(std::move(array)), table_, any_mutable, shared_);
  }

 private:
  void put(auto number) { out_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void begin(PackedTag tag, Py_ssize_t count) {
    if (count > std::numeric_limits<std::int32_t>::max()) throw py::value_error("an item is too large to be packed");
    put(tag);
    put(static_cast<std::uint32_t>(count));
  }
  void blob(PackedTag tag, const char* data, Py_ssize_t size) {
    begin(tag, size);
    out_.append(data, static_cast<std::size_t>(size));
  }

  // This and the methods below return whether the worker's copy of the value can change.
  bool entry(PyObject* object) {
    const auto [found, is_new] = positions_.emplace(object, std::ssize(positions_));
    if (is_new) table_.append(py::handle(object));
    begin(PackedTag::entry, found->second);
    return false;  // The table itself keeps this object.
  }

  bool value(PyObject* object, int depth) {
    if (number(object)) return false;
    const bool is_shared = Py_REFCNT(object) > 1;
    if (is_shared && seen_.contains(object)) repeated_->insert(object);
    if (depth > deepest_packed_value || (is_shared && repeated_->contains(object))) return entry(object);
    const auto held = py::reinterpret_borrow<py::object>(object);
    const std::size_t start = out_.size();
    const bool is_mutable = compound(object, depth + 1);
    if (is_shared && (is_mutable || out_.size() - start >= small_constant_bytes)) {
      seen_.insert(object);
      (is_mutable ? shared_ : constants_).append(held);
    }
    return is_mutable;
  }

  bool number(PyObject* object) {
    if (object == Py_None || PyBool_Check(object)) {
      const PackedTag truth = object == Py_True ? PackedTag::yes : PackedTag::no;
      put(object == Py_None ? PackedTag::none : truth);
    } else if (PyFloat_CheckExact(object)) {
      if (std::isnan(PyFloat_AS_DOUBLE(object)) && repeated_->contains(object)) return false;
      put(PackedTag::floating);
      put(PyFloat_AS_DOUBLE(object));
    } else if (PyLong_CheckExact(object)) {
      int overflow = 0;
      const std::int64_t whole = PyLong_AsLongLongAndOverflow(object, &overflow);
      if (overflow != 0) return false;
      put(PackedTag::integer);
      put(whole);
    } else {
      return false;
    }
    return true;
  }

  bool compound(PyObject* object, int depth) {
    if (PyUnicode_CheckExact(object)) {
      Py_ssize_t size = 0;
      const char* data = PyUnicode_AsUTF8AndSize(object, &size);
      if (data == nullptr) {
        PyErr_Clear();  // It holds a lone surrogate, as an undecodable file name does.
        return entry(object);
      }
      blob(PackedTag::string, data, size);
      return false;
    }
    if (PyBytes_CheckExact(object)) {
      blob(PackedTag::bytes, PyBytes_AS_STRING(object), PyBytes_GET_SIZE(object));
      return false;
    }
    if (PyTuple_CheckExact(object)) return sequence(PackedTag::tuple, object, depth);
    // The object is marked while its parts are written, so that a part that leads back to it stops there.
    if (!open_.insert(object).second) {
      repeated_->insert(object);
      return entry(object);
    }
    bool is_mutable = true;
    if (PyList_CheckExact(object)) {
      sequence(PackedTag::list, object, depth);
    } else if (PyDict_CheckExact(object)) {
      dict(object, depth);
    } else {
      is_mutable = other(object, depth);
    }
    open_.erase(object);
    return is_mutable;
  }

  bool sequence(PackedTag tag, PyObject* object, int depth) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(object);
    begin(tag, size);
    bool is_mutable = false;
    for (Py_ssize_t position = 0; position < size; ++position) {
      if (PySequence_Fast_GET_SIZE(object) != size) throw std::runtime_error("a list changed size while it was packed");
      is_mutable |= value(PySequence_Fast_GET_ITEM(object, position), depth);
    }
    return is_mutable;
  }

  void dict(PyObject* object, int depth) {
    begin(PackedTag::dict, PyDict_Size(object));
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &item) != 0;) {
      const bool is_name =
          PyUnicode_CheckExact(key) && (positions_.size() < most_keys_in_table || positions_.contains(key));
      static_cast<void>(is_name ? entry(key) : value(key, depth));
      value(item, depth);
    }
  }

  bool other(PyObject* object, int depth) {
    auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
    py::object& known = ways_[type];
    if (!known) known = describe_(py::handle(type));
    const py::object way = known;
    if (way.ptr() == Py_True) {
      const py::object attributes = checked(PyObject_GenericGetDict(object, nullptr));
      if (!PyDict_CheckExact(attributes.ptr()) || attributes.ref_count() > 2) return entry(object);
      put(PackedTag::instance);
      entry(type);
      dict(attributes.ptr(), depth);
      return true;
    }
    const py::object parts = way.is_none() ? way : checked(PyObject_CallOneArg(way.ptr(), object));
    if (parts.is_none()) return entry(object);
    const py::tuple call = parts;
    put(PackedTag::call);
    entry(py::object(call[0]).ptr());
    const bool holds_mutable = sequence(PackedTag::tuple, py::tuple(call[1]).ptr(), depth);
    return holds_mutable || call[2].cast<bool>();
  }

  py::object describe_;
  std::unordered_set<PyObject*>* repeated_;
  std::string out_;
  py::list table_;
  py::list shared_;
  py::list constants_;  // Keeps alive the other objects in `seen_`, whose addresses could otherwise be reused.
  std::unordered_set<PyObject*> seen_;
  std::unordered_set<PyObject*> open_;
  std::unordered_map<PyObject*, Py_ssize_t> positions_;
  std::unordered_map<PyObject*, py::object> ways_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

py::tuple pack_list(const py::list& items, const py::object& describe, const py::list& same_objects) {
  std::unordered_set<PyObject*> repeated{items.ptr()};
  for (const py::handle each : same_objects) repeated.insert(each.ptr());
  const std::size_t known = repeated.size();
  const py::tuple first = ListWriter(describe, repeated).write(items);
  // The first use of a repeated object was packed before the second was found.
  return repeated.size() == known ? first : ListWriter(describe, repeated).write(items);
}

}  // namespace spawnloader::python
