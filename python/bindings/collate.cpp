// Walks a batch's samples in parallel, and collects the values at each position into a column.
#include "collate.hpp"

#include <algorithm>

namespace spawnloader::python {
namespace {

using Samples = std::vector<py::object>;

// The limit also stops the recursion for a sample that contains itself.
constexpr int max_depth = 16;

/// Each method returns a null object if it cannot match the result of `default_collate`.
class Planner {
 public:
  Planner(const Column::Types& types, py::handle placeholder) : types_(&types), placeholder_(placeholder) {}

  /// As in `default_collate`, strings are returned as a tuple if they are items of sequences, and otherwise as a list.
  // NOLINTNEXTLINE(misc-no-recursion)
  py::object plan(Samples samples, int depth, bool from_sequences) {
    PyTypeObject* const type = Py_TYPE(samples[0].ptr());
    const auto differs = [&](const py::object& sample) { return Py_TYPE(sample.ptr()) != type; };
    if (depth > max_depth || std::ranges::any_of(samples, differs)) return {};
    if (type == &PyTuple_Type || type == &PyList_Type) return plan_sequences(samples, depth);
    if (type == &PyDict_Type) return plan_dicts(samples, depth);
    if (type == &PyUnicode_Type) {
      py::list strings;
      for (const py::object& sample : samples) strings.append(sample);
      return from_sequences ? py::object(py::tuple(strings)) : py::object(strings);
    }
    auto column = Column::read(std::move(samples), *types_);
    if (!column) return {};
    columns.push_back(std::move(*column));
    return py::reinterpret_borrow<py::object>(placeholder_);
  }

  std::vector<Column> columns;

 private:
  // NOLINTNEXTLINE(misc-no-recursion)
  py::object plan_sequences(const Samples& samples, int depth) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(samples[0].ptr());
    const auto differs = [&](const py::object& sample) { return PySequence_Fast_GET_SIZE(sample.ptr()) != size; };
    if (std::ranges::any_of(samples, differs)) return {};
    py::list parts;
    for (Py_ssize_t position = 0; position < size; ++position) {
      Samples items;
      items.reserve(samples.size());
      for (const py::object& sample : samples) items.push_back(checked(PySequence_GetItem(sample.ptr(), position)));
      const py::object part = plan(std::move(items), depth + 1, true);
      if (!part) return {};
      parts.append(part);
    }
    return parts;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  py::object plan_dicts(const Samples& samples, int depth) {
    py::dict parts;
    for (const py::handle key : py::list(samples[0])) {
      // A key of any other type might contain tensors itself.
      if (!PyUnicode_CheckExact(key.ptr()) && !PyLong_CheckExact(key.ptr())) return {};
      Samples values;
      values.reserve(samples.size());
      for (const py::object& sample : samples) {
        PyObject* const value = PyDict_GetItem(sample.ptr(), key.ptr());
        if (value == nullptr) return {};
        values.push_back(py::reinterpret_borrow<py::object>(value));
      }
      const py::object part = plan(std::move(values), depth + 1, false);
      if (!part) return {};
      parts[key] = part;
    }
    return parts;
  }

  const Column::Types* types_;
  py::handle placeholder_;
};

}  // namespace

std::optional<Collation> plan_collation(py::handle samples, const Column::Types& types, py::handle placeholder) {
  if (!PyList_CheckExact(samples.ptr()) || PyList_GET_SIZE(samples.ptr()) == 0) return std::nullopt;
  Planner planner(types, placeholder);
  py::object structure = planner.plan(items_of(samples), 0, false);
  if (!structure) return std::nullopt;
  return Collation{std::move(structure), std::move(planner.columns)};
}

}  // namespace spawnloader::python
