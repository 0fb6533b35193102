// Writes the program that makes a graph of objects again. Python's hooks reduce what is not plain data.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <unordered_map>

#include "program.hpp"
#include "state_graph.hpp"

namespace spawnloader::python {
namespace {

// A reduction whose arguments lead back to its own object would never end.
constexpr std::size_t most_open_calls = 100'000;

py::object borrow(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }

}  // namespace

class ProgramWriter::Run {
 public:
  Run(ProgramWriter& writer, const py::list& kept, py::handle hooks)
      : writer_(writer),
        out_(writer.program_),
        kept_(kept),
        hooks_(hooks),
        large_(hooks.attr("large").cast<Py_ssize_t>()) {}

  void write(PyObject* root) {
    visit(root);
    for (std::size_t steps = 1; !tasks_.empty(); ++steps) {
      if (steps % (1 << 16) == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (PyObject* const next = advance(tasks_.back())) {
        visit(next);
      } else {
        finish();
      }
    }
  }

 private:
  enum class Shape : std::uint8_t { list, tuple, dict, set, instance, own_dict, name, reduction };
  struct Task {
    py::object object;
    Shape shape;
    py::object parts;  // A reduction, a set's members, an instance's dict, or the value of a dict's current key.
    std::string layout;
    Py_ssize_t position = 0;
    Py_ssize_t count = 0;
    std::uint32_t node_position = no_number;
    bool is_copy = true;
  };

  void put(Op op) { out_.push_back(static_cast<char>(op)); }
  static void put(std::string& out, std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
    out.push_back(static_cast<char>(number));
  }
  void put(Op op, std::uint64_t number) {
    put(op);
    put(out_, number);
  }
  static void put_word(std::string& out, const auto word) {
    out.append(std::bit_cast<std::array<char, 8>>(word).data(), 8);
  }

  /// If the object has been written, pushes it in place of this many values.
  bool recall(const PyObject* object, int replaced = 0) {
    for (std::size_t program = writer_.earlier_.size() + 1; program-- > 0;) {
      const ProgramWriter& from = program == writer_.earlier_.size() ? writer_ : *writer_.earlier_[program];
      if (const std::uint32_t position = from.positions_.find(object); position != no_number) {
        for (; replaced > 0; --replaced) put(Op::pop);
        put(Op::recall, program);
        put(out_, position);
        return true;
      }
    }
    return false;
  }

  /// Returns the object's position if the reader may have a counterpart for it.
  std::uint32_t remember(PyObject* object, bool is_copy) {
    const auto position = static_cast<std::uint32_t>(writer_.is_copy_.size());
    if (PyList_Append(kept_.ptr(), object) != 0) throw py::error_already_set();
    writer_.positions_.set(object, position);
    writer_.is_copy_.push_back(is_copy);
    const std::uint32_t node = is_copy && writer_.marks_nodes_ ? node_of(object) : no_number;
    if (node == no_number || !writer_.graph_->has_identity(node)) {
      put(Op::remember);
      return no_number;
    }
    writer_.nodes_.push_back(node);
    put(Op::remember_node, node);
    return position;
  }

  std::uint32_t node_of(const PyObject* object) const {
    return writer_.graph_ != nullptr ? writer_.graph_->number(object) : no_number;
  }

  void visit(PyObject* object) {
    if (object == Py_None || object == Py_True || object == Py_False) {
      put(object == Py_None ? Op::none : object == Py_True ? Op::yes : Op::no);
    } else if (PyUnicode_CheckExact(object) || PyBytes_CheckExact(object)) {
      write_text(object);
    } else if (!write_number(object) && !recall(object)) {
      begin(object);
    }
  }

  bool write_number(PyObject* object) {
    if (PyFloat_CheckExact(object)) {
      const double value = PyFloat_AS_DOUBLE(object);
      if (std::isnan(value) && Py_REFCNT(object) > 1) return false;  // Only its identity makes it equal to itself.
      put(Op::real);
      put_word(out_, value);
      return true;
    }
    if (!PyLong_CheckExact(object)) return false;
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0) return false;
    if (may_be_address(value)) writer_.addresses_.push_back(static_cast<std::uintptr_t>(value));
    put(Op::integer, (static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63));
    return true;
  }

  void write_text(PyObject* object) {
    const bool is_shared = Py_REFCNT(object) > 1;
    if (is_shared && recall(object)) return;
    if (PyBytes_CheckExact(object)) {
      put(Op::bytes, static_cast<std::uint64_t>(PyBytes_GET_SIZE(object)));
      out_.append(PyBytes_AS_STRING(object), static_cast<std::size_t>(PyBytes_GET_SIZE(object)));
    } else {
      const auto length = static_cast<std::size_t>(PyUnicode_GetLength(object));
      const auto width = static_cast<std::size_t>(PyUnicode_KIND(object));
      put(PyUnicode_CHECK_INTERNED(object) != 0 ? Op::interned_text : Op::text, length * 4 + width - 1);
      out_.append(static_cast<const char*>(PyUnicode_DATA(object)), length * width);
    }
    if (is_shared) remember(object, false);
  }

  void begin(PyObject* object) {
    const bool is_list = PyList_CheckExact(object);
    const bool is_container =
        is_list || PyDict_CheckExact(object) || PyTuple_CheckExact(object) || PyAnySet_CheckExact(object);
    const bool is_shared = Py_REFCNT(object) > 1;
    Task task{borrow(object), Shape::reduction, {}, {}};
    if (node_of(object) != no_number || (is_container && PyObject_Size(object) >= large_)) {
      if (py::object reduction = hooks_.attr("substitute")(task.object); !reduction.is_none()) {
        task.is_copy = py::cast<bool>(reduction[py::int_(0)]);
        begin_reduction(std::move(task), reduction[py::int_(1)]);
        return;
      }
    }
    if (is_list || PyDict_CheckExact(object)) {
      task.shape = is_list ? Shape::list : Shape::dict;
      put(is_list ? Op::list : Op::dict);
      task.node_position = remember(object, true);
    } else if (PyTuple_CheckExact(object)) {
      task.shape = Shape::tuple;
      task.is_copy = is_shared;
    } else if (is_container) {
      begin_set(task);
    } else if (class_to_write(Py_TYPE(object)) != Py_None) {
      task.shape = Shape::instance;
    } else {
      py::object reduction = hooks_.attr("reduce")(task.object);
      begin_reduction(std::move(task), std::move(reduction));
      return;
    }
    tasks_.push_back(std::move(task));
  }

  PyObject* class_to_write(PyTypeObject* type) {
    const auto [entry, is_new] = classes_.try_emplace(type);
    if (is_new) {
      const py::object kind = borrow(reinterpret_cast<PyObject*>(type));
      entry->second = {kind, hooks_.attr("class_to_write")(kind)};
    }
    return entry->second.second.ptr();
  }

  void begin_reduction(Task task, py::object reduction) {
    const Py_ssize_t size = PyTuple_Check(reduction.ptr()) ? PyTuple_GET_SIZE(reduction.ptr()) : 0;
    if (size != 2 && size != 6) throw py::type_error("a reduction must have two or six parts");
    if (++open_calls_ > most_open_calls) {
      PyErr_SetString(PyExc_RecursionError, "an object's way to pickle leads back to that object without end");
      throw py::error_already_set();
    }
    if (PyUnicode_Check(PyTuple_GET_ITEM(reduction.ptr(), 0))) task.shape = Shape::name;
    task.parts = std::move(reduction);
    tasks_.push_back(std::move(task));
  }

  // The layout lists the used slots. A removed member has left a marker, which has the hash -1.
  void begin_set(Task& task) {
    const auto& set = *reinterpret_cast<PySetObject*>(task.object.ptr());
    std::vector<py::object> members;
    for (const auto number : {set.mask, set.fill, set.finger}) put(task.layout, static_cast<std::uint64_t>(number));
    for (Py_ssize_t slot = 0; slot <= set.mask; ++slot) {
      if (set.table[slot].key == nullptr) continue;
      put(task.layout, static_cast<std::uint64_t>(slot));
      put_word(task.layout, set.table[slot].hash);
      if (set.table[slot].hash != -1) members.push_back(borrow(set.table[slot].key));
    }
    const py::list list;
    for (const py::object& member : members) PyList_Append(list.ptr(), member.ptr());
    task.parts = list;
    task.shape = Shape::set;
    if (PyFrozenSet_CheckExact(task.object.ptr())) return;
    put(Op::set);
    task.node_position = remember(task.object.ptr(), true);
  }

  /// Returns the task's next part, or null if there is none.
  PyObject* advance(Task& task) {
    PyObject* const object = task.object.ptr();
    switch (task.shape) {
      case Shape::list:
      case Shape::tuple:
      case Shape::set: {
        PyObject* const items = task.shape == Shape::set ? task.parts.ptr() : object;
        return task.count < PySequence_Fast_GET_SIZE(items) ? PySequence_Fast_ITEMS(items)[task.count++] : nullptr;
      }
      case Shape::dict:
      case Shape::own_dict:
        return advance_dict(task);
      case Shape::instance:
        return advance_instance(task);
      default:
        return advance_reduction(task);
    }
  }

  PyObject* advance_dict(Task& task) {
    if (task.count++ % 2 == 1) {
      // If the dict still holds the value, the task lets go of it, so that its count of references is the true one.
      PyObject* const value = task.parts.ptr();
      if (Py_REFCNT(value) > 1) task.parts = py::object();
      return value;
    }
    if (task.count > 1) put(Op::set_item);
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    if (PyDict_Next(task.object.ptr(), &task.position, &key, &value) == 0) return nullptr;
    task.parts = borrow(value);
    return key;
  }

  PyObject* advance_instance(Task& task) {
    PyObject* const object = task.object.ptr();
    if (task.count++ == 0) return class_to_write(Py_TYPE(object));
    if (task.count > 2) {
      put(Op::set_dict);
      return nullptr;
    }
    if (recall(object, 1)) return nullptr;  // Its class holds it.
    put(Op::instance);
    task.node_position = remember(object, true);
    task.parts = checked(PyObject_GenericGetDict(object, nullptr));
    PyObject* const attributes = task.parts.ptr();
    if (Py_REFCNT(attributes) > 2 || !PyDict_CheckExact(attributes) || node_of(attributes) != no_number) {
      return attributes;
    }
    // Filling the new instance's own dict lets it share its keys with the other instances of its class.
    put(Op::own_dict);
    remember(attributes, true);
    task.object = std::move(task.parts);
    task.shape = Shape::own_dict;
    task.count = 0;
    return advance_dict(task);
  }

  PyObject* advance_reduction(Task& task) {
    const auto parts = std::span(PySequence_Fast_ITEMS(task.parts.ptr()), py::len(task.parts));
    switch (task.count++) {
      case 0:
        return parts[0];
      case 1:
        return parts[1];
      case 2:
        --open_calls_;
        if (recall(task.object.ptr(), 2)) return nullptr;  // Its arguments hold it, so it has been made meanwhile.
        put(task.shape == Shape::name ? Op::name : Op::call);
        task.node_position = remember(task.object.ptr(), task.is_copy && task.shape != Shape::name);
        return parts.size() == 6 && parts[2] != Py_None ? parts[5] : nullptr;
      case 3:
        return parts[2];
      default:
        put(Op::build);
        return nullptr;
    }
  }

  void finish() {
    const Task task = std::move(tasks_.back());
    tasks_.pop_back();
    PyObject* const object = task.object.ptr();
    const bool is_frozen = task.shape == Shape::set && PyFrozenSet_CheckExact(object);
    if (task.shape == Shape::own_dict) put(Op::pop);
    if (task.shape == Shape::list) put(Op::fill_list, static_cast<std::uint64_t>(task.count));
    if (task.shape == Shape::tuple) put(Op::tuple, static_cast<std::uint64_t>(task.count));
    if (task.shape == Shape::set) {
      put(is_frozen ? Op::frozenset : Op::fill_set, static_cast<std::uint64_t>(task.count));
      out_ += task.layout;
    }
    if ((is_frozen || (task.shape == Shape::tuple && task.is_copy)) && !recall(object, 1)) remember(object, false);
    if (task.node_position != no_number) {
      put(Op::pop);
      put(Op::recall, writer_.earlier_.size());
      put(out_, task.node_position);
    }
  }

  ProgramWriter& writer_;
  std::string& out_;
  const py::list& kept_;
  py::handle hooks_;
  Py_ssize_t large_;
  std::vector<Task> tasks_;
  std::unordered_map<PyTypeObject*, std::pair<py::object, py::object>> classes_;
  std::size_t open_calls_ = 0;
};

ProgramWriter::ProgramWriter(const py::list& earlier, const StateGraph* graph, bool marks_nodes)
    : graph_(graph), marks_nodes_(marks_nodes) {
  for (const py::handle each : earlier) earlier_.push_back(each.cast<const ProgramWriter*>());
}

void ProgramWriter::write(py::handle value, const py::list& kept, py::handle hooks) {
  const std::size_t size = program_.size();
  const std::size_t count = is_copy_.size();
  try {
    Run(*this, kept, hooks).write(value.ptr());
  } catch (...) {
    for (std::size_t position = count; position < kept.size(); ++position) {
      positions_.set(kept[position].ptr(), no_number);
    }
    PyList_SetSlice(kept.ptr(), static_cast<Py_ssize_t>(count), PY_SSIZE_T_MAX, nullptr);
    is_copy_.resize(count);
    program_.resize(size);
    throw;
  }
}

bool ProgramWriter::has_copied(const PyObject* object) const noexcept {
  const std::uint32_t position = positions_.find(object);
  return position != no_number && is_copy_[position];
}

bool ProgramWriter::overlaps(const py::list& kept, const ProgramWriter& other) const {
  return std::ranges::any_of(std::span(PySequence_Fast_ITEMS(kept.ptr()), kept.size()),
                             [&](const PyObject* each) { return other.has_copied(each) && has_copied(each); });
}

bool ProgramWriter::is_named_by_address(const ProgramWriter& other) const {
  return std::ranges::any_of(other.addresses_, [&](std::uintptr_t each) { return positions_.find(each) != no_number; });
}

}  // namespace spawnloader::python
