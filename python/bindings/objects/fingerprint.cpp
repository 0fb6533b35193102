// Hashes what some objects hold, to tell later whether anything in them has changed.
#include <pybind11/numpy.h>
// It needs Python.h first.
#include <structmember.h>

#include <bit>
#include <cmath>
#include <span>
#include <string_view>
#include <unordered_map>

#include "program.hpp"

namespace spawnloader::python {
namespace {

class Fingerprint {
 public:
  explicit Fingerprint(const py::list& record_types) {
    for (const py::handle each : record_types) {
      auto* const type = reinterpret_cast<PyTypeObject*>(each.ptr());
      std::vector<Py_ssize_t>& offsets = slots_[type];
      for (const PyTypeObject* base = type; base != nullptr; base = base->tp_base) {
        for (const PyMemberDef* member = base->tp_members; member != nullptr && member->name != nullptr; ++member) {
          if (member->type == T_OBJECT_EX) offsets.push_back(member->offset);
        }
      }
    }
  }

  void add_contents(PyObject* object) {
    if (PyList_CheckExact(object)) {
      add_items(object, 0);
    } else if (PyDict_CheckExact(object)) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value) != 0;) {
        add_item(key, 0);
        add_item(value, 0);
      }
    } else if (Py_IS_TYPE(object, &PySet_Type) != 0) {
      for (const py::handle member : py::handle(object)) add_item(member.ptr(), 0);
    } else if (PyUnicode_CheckExact(object)) {
      return;
    } else if (const auto found = slots_.find(Py_TYPE(object)); found != slots_.end()) {
      add_record(object, found->second);
    } else if (Py_TYPE(object)->tp_name == std::string_view("numpy.ndarray")) {
      add_array(object);
    }
    add(0);
  }

  std::uint64_t result() const { return is_known_ ? hash_ | 1 : 0; }

 private:
  static constexpr int deepest_tuple = 24;

  void add(std::uint64_t value) { hash_ = mix(hash_, value); }
  void add_address(const void* address) { add(reinterpret_cast<std::uintptr_t>(address)); }

  void add_items(PyObject* sequence, int depth) {
    const auto size = static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence));
    for (PyObject* const item : std::span(PySequence_Fast_ITEMS(sequence), size)) add_item(item, depth);
  }

  // Whatever is not hashed by its value is among the objects. That keeps it alive, so its address names it.
  void add_item(PyObject* item, int depth) {
    auto value = reinterpret_cast<std::uintptr_t>(item);
    if (PyUnicode_CheckExact(item) || PyBytes_CheckExact(item)) {
      value = static_cast<std::uint64_t>(PyObject_Hash(item));
    } else if (PyFloat_CheckExact(item)) {
      const double number = PyFloat_AS_DOUBLE(item);
      value = std::bit_cast<std::uint64_t>(number) ^ (std::isnan(number) ? value : 0);
    } else if (PyLong_CheckExact(item)) {
      int overflow = 0;
      const long long number = PyLong_AsLongLongAndOverflow(item, &overflow);
      if (overflow == 0) value = static_cast<std::uint64_t>(number);
    } else if (PyTuple_CheckExact(item)) {
      is_known_ &= depth < deepest_tuple;
      if (is_known_) add_items(item, depth + 1);
      value = static_cast<std::uint64_t>(PyTuple_GET_SIZE(item));
    }
    hash_ = mix(hash_ + reinterpret_cast<std::uintptr_t>(Py_TYPE(item)), value);
  }

  void add_record(PyObject* record, std::span<const Py_ssize_t> slots) {
    if (Py_TYPE(record)->tp_dictoffset != 0) add_address(checked(PyObject_GenericGetDict(record, nullptr)).ptr());
    for (const Py_ssize_t offset : slots) {
      PyObject* const value = *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(record) + offset);
      value != nullptr ? add_item(value, 0) : add(0);
    }
  }

  void add_array(PyObject* object) {
    const auto& array = *py::detail::array_proxy(object);
    add_address(array.data);
    add_address(array.descr);
    add(static_cast<std::uint64_t>(array.flags));
    for (const py::ssize_t* const numbers : {array.dimensions, array.strides}) {
      for (const auto each : std::span(numbers, static_cast<std::size_t>(array.nd)))
        add(static_cast<std::uint64_t>(each));
    }
  }

  std::unordered_map<const PyTypeObject*, std::vector<Py_ssize_t>> slots_;
  std::uint64_t hash_ = 1;
  bool is_known_ = true;
};

}  // namespace

std::uint64_t fingerprint(const py::list& objects, const py::list& record_types) {
  Fingerprint fingerprint(record_types);
  for (const py::handle object : objects) fingerprint.add_contents(object.ptr());
  return fingerprint.result();
}

}  // namespace spawnloader::python
