// Reads the objects of a graph into a StateGraph, and finds those that have changed since.
#include "state_graph.hpp"

#include <xmmintrin.h>

#include <algorithm>

namespace spawnloader::python {
namespace {

py::object held(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }

/// The string is never freed.
PyObject* interned(const char* text) { return checked(PyUnicode_InternFromString(text)).release().ptr(); }

py::tuple as_contents(std::uint32_t attributes, const auto& contents) {
  py::list list;
  for (const py::handle each : contents) list.append(each);
  return py::make_tuple(attributes, list);
}

}  // namespace

StateGraph::StateGraph(py::handle root, py::object hooks) : hooks_(std::move(hooks)), skipped_(hooks_.attr("skipped")) {
  add(root.ptr(), py::str(""));
  store_pending();
}

bool StateGraph::is_atom(PyObject* object) noexcept {
  return PyUnicode_CheckExact(object) || object == Py_None || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyFloat_CheckExact(object) || PyBytes_CheckExact(object);
}

std::uint32_t StateGraph::layout_of(const Node& node) noexcept {
  if (node.kind != NodeKind::set) return 0;
  const auto& set = *reinterpret_cast<PySetObject*>(node.object.ptr());
  std::uint64_t hash = mix(static_cast<std::uint64_t>(set.mask), static_cast<std::uint64_t>(set.finger));
  for (std::size_t slot = 0; slot <= static_cast<std::size_t>(set.mask); ++slot) {
    if (set.table[slot].key != nullptr) hash = mix(hash, 2 * slot + (set.table[slot].hash == -1 ? 1 : 0));
  }
  return static_cast<std::uint32_t>(hash);
}

bool StateGraph::has_identity(std::uint32_t node) const {
  const Node& found = nodes_.at(node);
  return found.kind > NodeKind::fixed || (found.kind == NodeKind::opaque && !found.info->is_value);
}

/// The name of the module that defines a function, class or module. It may be null, or no string.
PyObject* StateGraph::home_of(PyObject* definition, NodeKind kind) {
  static PyObject* const name = interned("__name__");
  static PyObject* const module = interned("__module__");
  if (kind == NodeKind::function) return PyDict_GetItem(PyFunction_GET_GLOBALS(definition), name);
  if (kind == NodeKind::module) return PyDict_GetItem(PyModule_GetDict(definition), name);
  PyObject* const attributes = reinterpret_cast<PyTypeObject*>(definition)->tp_dict;
  return attributes != nullptr ? PyDict_GetItem(attributes, module) : nullptr;
}

const StateGraph::TypeInfo& StateGraph::info_of(PyObject* object) {
  if (const auto found = types_.find(Py_TYPE(object)); found != types_.end()) return found->second;
  TypeInfo info;
  info.type = py::type::of(py::handle(object));
  const py::tuple answer = hooks_.attr("describe_type")(info.type);
  info.kind = static_cast<NodeKind>(answer[0].cast<int>());
  info.has_dict = answer[1].cast<bool>();
  info.is_value = answer[2].cast<bool>();
  for (const py::object& slot : items_of(answer[3])) info.slots.emplace_back(slot.attr("__name__"), slot);
  return types_.emplace(Py_TYPE(object), std::move(info)).first->second;
}

std::uint32_t StateGraph::add(PyObject* object, const py::object& owner) {
  std::uint32_t found = number(object);
  if (found == no_number) {
    Node node;
    node.object = held(object);
    node.owner = owner;
    node.info = &info_of(object);
    node.kind = node.info->kind;
    if (node.kind >= NodeKind::function) {
      if (PyObject* const home = home_of(object, node.kind); home != nullptr && PyUnicode_CheckExact(home)) {
        node.owner = held(home);
        const bool is_closure = node.kind == NodeKind::function && PyFunction_GET_CLOSURE(object) != nullptr;
        const py::object kind = hooks_.attr(is_closure ? "homes_of_closures" : "homes")[node.owner];
        if (!kind.is_none()) node.kind = static_cast<NodeKind>(kind.cast<int>());
      }
      const auto flags = node.kind == NodeKind::klass ? reinterpret_cast<PyTypeObject*>(object)->tp_flags : 0;
      if ((flags & Py_TPFLAGS_IMMUTABLETYPE) != 0) node.kind = NodeKind::leaf;
    }
    found = static_cast<std::uint32_t>(nodes_.size());
    if (node.kind >= NodeKind::fixed) pending_.push_back(found);
    nodes_.push_back(std::move(node));
    numbers_.set(object, found);
  }
  ++nodes_[found].holders;
  return found;
}

void StateGraph::seal(py::handle object) {
  if (is_atom(object.ptr())) return;
  Node& node = nodes_[add(object.ptr(), py::str(""))];
  node.kind = NodeKind::wildcard;
  node.attributes = 0;
  node.forget_hashes();
  release(std::exchange(node.contents, {}));
}

void StateGraph::read(const Node& node, Reading& reading) {
  static PyObject* const dict = interned("__dict__");
  static PyObject* const klass = interned("__class__");
  static PyObject* const cell = interned("cell_contents");
  static const std::array function_parts{interned("__code__"), interned("__defaults__"), interned("__kwdefaults__"),
                                         interned("__closure__"), interned("__doc__")};
  PyObject* const object = node.object.ptr();
  reading.contents.clear();
  const auto add_pair = [&](PyObject* key, PyObject* value) {
    if (value != nullptr) reading.add(key, value);
  };
  if (node.kind == NodeKind::function) {
    const auto& function = *reinterpret_cast<PyFunctionObject*>(object);
    const std::array values{function.func_code, function.func_defaults, function.func_kwdefaults, function.func_closure,
                            function.func_doc == Py_None ? nullptr : function.func_doc};
    for (std::size_t at = 0; at < values.size(); ++at) add_pair(function_parts[at], values[at]);
    // Merely reading `__dict__` gives a function an empty one.
    if (function.func_dict != nullptr && PyDict_Size(function.func_dict) > 0) add_pair(dict, function.func_dict);
  } else if (node.kind == NodeKind::cell) {
    add_pair(cell, PyCell_GET(object));
  } else if (node.kind == NodeKind::klass) {
    read_namespace(node, reinterpret_cast<PyTypeObject*>(object)->tp_dict, reading);
  } else if (node.kind == NodeKind::module) {
    read_namespace(node, PyModule_GetDict(object), reading);
  } else if (node.kind != NodeKind::fixed) {
    if (node.kind == NodeKind::instance) add_pair(klass, reinterpret_cast<PyObject*>(Py_TYPE(object)));
    if (node.info->has_dict) add_pair(dict, checked(PyObject_GenericGetDict(object, nullptr)).ptr());
    for (const auto& [name, slot] : node.info->slots) {
      PyObject* const value = Py_TYPE(slot.ptr())->tp_descr_get(slot.ptr(), object, nullptr);
      if (value == nullptr) PyErr_Clear();  // The slot is not set.
      add_pair(name.ptr(), py::reinterpret_steal<py::object>(value).ptr());
    }
  }
  reading.attributes = static_cast<std::uint32_t>(reading.contents.size() / 2);
  read_items(node, reading);
}

void StateGraph::read_namespace(const Node& node, PyObject* names, Reading& reading) const {
  PyObject* const own = node.kind == NodeKind::module ? PyDict_GetItem(skipped_.ptr(), node.owner.ptr()) : nullptr;
  PyObject* const skipped = own != nullptr ? own : PyDict_GetItem(skipped_.ptr(), Py_None);
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(names, &position, &key, &value) != 0;) {
    const std::size_t at = reading.contents.size();
    const bool is_recorded = at < node.contents.size() && node.contents[at].ptr() == key;
    if (is_recorded || (PyUnicode_CheckExact(key) && PySet_Contains(skipped, key) == 0)) reading.add(key, value);
  }
}

void StateGraph::read_items(const Node& node, Reading& reading) const {
  PyObject* const object = node.object.ptr();
  std::vector<PyObject*>& contents = reading.contents;
  const auto add_items = [&](PyObject* sequence) {
    const auto size = static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence));
    for (PyObject* const item : std::span(PySequence_Fast_ITEMS(sequence), size)) {
      reading.add(item, item);
    }
  };
  if (node.kind == NodeKind::dict) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value) != 0;) {
      reading.add(key, value);
    }
  } else if (node.kind == NodeKind::list || (node.kind == NodeKind::fixed && PyTuple_Check(object))) {
    add_items(object);
  } else if (PyAnySet_Check(object)) {
    const auto& set = *reinterpret_cast<PySetObject*>(object);
    for (const setentry& entry : std::span(set.table, static_cast<std::size_t>(set.mask) + 1)) {
      if (entry.key != nullptr && entry.hash != -1) reading.add(entry.key, entry.key);
    }
  } else if (node.kind == NodeKind::fixed) {
    const visitproc add_referent = [](PyObject* referent, void* into) {
      static_cast<Reading*>(into)->add(referent, referent);
      return 0;
    };
    Py_TYPE(object)->tp_traverse(object, add_referent, &reading);
  } else if (node.kind == NodeKind::custom_dict || node.kind == NodeKind::custom_list) {
    reading.parts = hooks_.attr("items_of")(node.object, node.owner);
    if (reading.parts.is_none()) {  // It cannot be read now, so it counts as unchanged.
      for (const py::object& each : std::span(node.contents).subspan(node.attributes * 2)) {
        contents.push_back(each.ptr());
      }
    } else {
      for (const py::handle each : py::list(reading.parts)) contents.push_back(each.ptr());
    }
  }
}

void StateGraph::store(std::uint32_t node, const Reading& reading) {
  std::vector<py::object> contents;
  contents.reserve(reading.contents.size());
  for (PyObject* const each : reading.contents) contents.push_back(held(each));
  Node& stored = nodes_[node];
  for (const py::object& each : contents) {
    if (!is_atom(each.ptr())) add(each.ptr(), stored.owner);
  }
  stored.attributes = reading.attributes;
  stored.layout = layout_of(stored);
  stored.forget_hashes();
  release(std::exchange(stored.contents, std::move(contents)));
}

// Nearest first, so that a node's owner is the module that holds it most directly.
void StateGraph::store_pending() {
  Reading reading;
  while (!pending_.empty()) {
    for (const std::uint32_t node : std::exchange(pending_, {})) {
      if (nodes_[node].kind < NodeKind::fixed) continue;
      read(nodes_[node], reading);
      store(node, reading);
    }
  }
}

/// Frees the nodes that only these contents held, so that the graph keeps nothing alive that the graph has dropped.
void StateGraph::release(std::vector<py::object> contents) {
  for (std::size_t at = 0; at < contents.size(); ++at) {
    const std::uint32_t node = is_atom(contents[at].ptr()) ? no_number : number(contents[at].ptr());
    if (node == no_number || --nodes_[node].holders > 0) continue;
    numbers_.set(contents[at].ptr(), no_number);
    Node freed = std::exchange(nodes_[node], Node{});
    nodes_[node].owner = freed.owner;
    std::ranges::move(freed.contents, std::back_inserter(contents));
  }
}

py::list StateGraph::changed() {
  py::list found;
  Reading reading;
  for (std::uint32_t at = 0; at < nodes_.size(); ++at) {
    // Waiting for memory would take most of the time.
    if (const std::size_t ahead = at + 12; ahead < nodes_.size() && nodes_[ahead].kind > NodeKind::fixed) {
      _mm_prefetch(reinterpret_cast<const char*>(nodes_[ahead].object.ptr()), _MM_HINT_T0);
      _mm_prefetch(reinterpret_cast<const char*>(nodes_[ahead].object.ptr()) + 64, _MM_HINT_T0);
      _mm_prefetch(reinterpret_cast<const char*>(nodes_[ahead].contents.data()), _MM_HINT_T0);
    }
    if (has_changed(nodes_[at], reading)) found.append(at);
  }
  return found;
}

bool StateGraph::has_changed(std::uint32_t node) {
  Reading reading;
  return has_changed(nodes_.at(node), reading);
}

bool StateGraph::has_changed(const Node& node, Reading& reading) {
  if (node.kind <= NodeKind::fixed) return false;
  if (layout_of(node) != node.layout) return true;
  read(node, reading);
  return !std::ranges::equal(reading.contents, node.contents, {}, {}, [](py::handle each) { return each.ptr(); });
}

py::list StateGraph::opaque_nodes() const {
  py::list found;
  for (std::uint32_t at = 0; at < nodes_.size(); ++at) {
    if (nodes_[at].kind == NodeKind::opaque && has_identity(at)) found.append(at);
  }
  return found;
}

py::list StateGraph::changed_states() {
  py::list found;
  for (std::uint32_t at = 0; at < nodes_.size(); ++at) {
    if (nodes_[at].kind != NodeKind::opaque || !has_identity(at) || nodes_[at].label == 0) continue;
    const std::uint64_t before = std::exchange(nodes_[at].label, 0);
    if (label(at) != before) found.append(at);
  }
  return found;
}

bool StateGraph::watch(std::uint32_t node) {
  const Node& found = nodes_.at(node);
  if (found.kind != NodeKind::opaque || found.info->is_value) return found.kind != NodeKind::foreign;
  label(node);
  return hooks_.attr("state_of")(found.object).cast<std::uint64_t>() != 0;
}

py::tuple StateGraph::recorded(std::uint32_t node) const {
  return as_contents(nodes_.at(node).attributes, nodes_[node].contents);
}

py::tuple StateGraph::current(std::uint32_t node) {
  Reading reading;
  if (nodes_.at(node).kind >= NodeKind::fixed) read(nodes_[node], reading);
  return as_contents(reading.attributes, reading.contents);
}

void StateGraph::record(std::uint32_t node, std::uint32_t attributes, const py::list& contents) {
  if (contents.size() % 2 != 0 || attributes > contents.size() / 2) throw py::value_error("these are not pairs");
  if (nodes_.at(node).kind < NodeKind::fixed) return;
  PyObject** const first = PySequence_Fast_ITEMS(contents.ptr());
  store(node, {{first, first + contents.size()}, attributes, {}});
  store_pending();
}

}  // namespace spawnloader::python
