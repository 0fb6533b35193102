// Describes a StateGraph by hashes that are the same in each process.
#include <bit>
#include <cstring>
#include <functional>

#include "description.hpp"

namespace spawnloader::python {
namespace {

constexpr int deepest_key = 6;

std::uint64_t bytes_hash(const void* data, std::size_t size) {
  return std::hash<std::string_view>{}({static_cast<const char*>(data), size});
}

std::uint64_t name_hash(const PyTypeObject* type) { return std::hash<std::string_view>{}(type->tp_name); }

}  // namespace

std::uint64_t StateGraph::atom_hash(PyObject* atom) {
  if (PyUnicode_Check(atom)) {
    const auto length = static_cast<std::size_t>(PyUnicode_GetLength(atom));
    return mix(length, bytes_hash(PyUnicode_DATA(atom), length * static_cast<std::size_t>(PyUnicode_KIND(atom))));
  }
  if (PyBytes_Check(atom)) {
    return mix(~1ULL, bytes_hash(PyBytes_AS_STRING(atom), static_cast<std::size_t>(PyBytes_GET_SIZE(atom))));
  }
  if (PyFloat_Check(atom)) return mix(~2ULL, std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(atom)));
  if (atom == Py_None || PyBool_Check(atom)) return mix(~3ULL, atom == Py_True ? 2 : atom == Py_False ? 1 : 0);
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(atom, &overflow);
  if (overflow != 0) return mix(~4ULL, atom_hash(checked(PyNumber_ToBase(atom, 16)).ptr()));
  // An address differs between any two processes, and means nothing in the other.
  if (may_be_address(value)) {
    const std::uint32_t node = numbers_.find(static_cast<std::uintptr_t>(value));
    if (node != no_number) return mix(~5ULL, name_hash(Py_TYPE(nodes_[node].object.ptr())));
    if (value >= 1LL << 32 && hooks_.attr("is_address")(value).cast<bool>()) return mix(~6ULL, 0);
  }
  return mix(~7ULL, static_cast<std::uint64_t>(value));
}

std::uint64_t StateGraph::label(std::uint32_t number) {
  Node& node = nodes_[number];
  PyObject* const object = node.object.ptr();
  if (node.label != 0 || object == nullptr) return node.label;
  std::uint64_t hash = name_hash(Py_TYPE(object));
  if (node.info->kind >= NodeKind::function) {
    PyObject* const home = home_of(object, node.info->kind);
    hash = mix(hash, home != nullptr && PyUnicode_Check(home) ? atom_hash(home) : 0);
  }
  if (node.info->kind == NodeKind::klass) {
    hash = mix(hash, name_hash(reinterpret_cast<PyTypeObject*>(object)));
  } else if (node.info->kind == NodeKind::function || PyCode_Check(object)) {
    PyObject* const code = PyCode_Check(object) ? object : PyFunction_GET_CODE(object);
    const auto& parts = *reinterpret_cast<PyCodeObject*>(code);
    hash = mix(mix(hash, atom_hash(parts.co_name)), static_cast<std::uint64_t>(parts.co_firstlineno));
    // Lambdas may share a line, and generated code has no lines to speak of.
    if (PyUnicode_ReadChar(parts.co_name, 0) == '<') {
      hash = mix(hash, hooks_.attr("state_of")(py::handle(code)).cast<std::uint64_t>());
    }
  } else if (PyCFunction_Check(object)) {
    hash = mix(hash, std::hash<std::string_view>{}(reinterpret_cast<PyCFunctionObject*>(object)->m_ml->ml_name));
  } else if (node.kind == NodeKind::instance && (PyLong_Check(object) || PyUnicode_Check(object))) {
    hash = mix(hash, atom_hash(object));  // No attribute holds this part of it.
  } else if (node.kind == NodeKind::opaque) {
    hash = mix(hash, hooks_.attr("state_of")(node.object).cast<std::uint64_t>());
  }
  return node.label = hash | 1;
}

std::uint64_t StateGraph::own_atoms(Node& node) {
  if (node.atoms != 0) return node.atoms;
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < node.contents.size(); at += 2) {
    PyObject* const key = node.contents[at].ptr();
    PyObject* const value = node.contents[at + 1].ptr();
    sum += mix(is_atom(key) ? atom_hash(key) : 0, is_atom(value) ? atom_hash(value) : 0);
  }
  return node.atoms = sum | 1;
}

std::uint64_t StateGraph::summary(std::uint32_t number) {
  Node& node = nodes_[number];
  if (node.kind >= NodeKind::function) return 0;  // Its name tells which it is.
  std::uint64_t sum = own_atoms(node);
  for (std::size_t at = 0; at < node.attributes; ++at) {
    const std::uint32_t part = numbers_.find(node.contents[at * 2 + 1].ptr());
    if (part != no_number && nodes_[part].kind < NodeKind::function) sum += own_atoms(nodes_[part]);
  }
  return sum;
}

std::uint64_t StateGraph::key_hash(PyObject* key, int depth) {
  if (is_atom(key)) return atom_hash(key);
  const std::uint32_t node = number(key);
  if (kind(node) != NodeKind::fixed || depth == deepest_key) return mix(label(node), summary(node));
  std::uint64_t sum = 0;
  const std::vector<py::object>& contents = nodes_[node].contents;
  for (std::size_t at = 0; at < contents.size(); at += 2) {
    sum += mix(PyAnySet_Check(key) ? 0 : at, key_hash(contents[at].ptr(), depth + 1));
  }
  return mix(label(node), sum);
}

std::span<const Entry> StateGraph::entries(std::uint32_t number) {
  Node& node = nodes_[number];
  if (node.entries.empty() && !node.contents.empty()) {
    std::vector<Entry> made;
    made.reserve(node.contents.size() / 2);
    const bool is_positional = node.kind == NodeKind::fixed && !PyAnySet_Check(node.object.ptr());
    for (std::size_t at = 0; at < node.contents.size() / 2; ++at) {
      PyObject* const value = node.contents[at * 2 + 1].ptr();
      const std::uint64_t key = is_positional ? at : key_hash(node.contents[at * 2].ptr(), 0);
      made.push_back({at < node.attributes ? ~key : key,
                      is_atom(value) ? atom_hash(value) << 1 : std::uint64_t{numbers_.find(value)} << 1 | 1});
    }
    node.entries = std::move(made);
  }
  return node.entries;
}

/// The hash of a key that is a node, or of an address, may change while the node that holds it does not.
bool StateGraph::has_lasting_entries(const Node& node) {
  const bool is_positional = node.kind == NodeKind::fixed && !PyAnySet_Check(node.object.ptr());
  for (std::size_t at = 0; at < node.contents.size(); ++at) {
    PyObject* const part = node.contents[at].ptr();
    int overflow = 0;
    if (PyLong_CheckExact(part) && may_be_address(PyLong_AsLongLongAndOverflow(part, &overflow))) return false;
    if (at % 2 == 0 && !is_positional && !is_atom(part)) return false;
  }
  return true;
}

py::bytes StateGraph::describe(py::handle latest) {
  const workers::Array earlier_bytes = latest.is_none() ? workers::Array() : from_buffer(latest);
  const std::span<const Entry> earlier =
      latest.is_none() ? std::span<const Entry>() : Description(earlier_bytes).entries;
  std::size_t total = 0;
  for (const Node& node : nodes_) total += node.contents.size() / 2;
  const std::size_t size = sizeof(std::uint64_t) + nodes_.size() * sizeof(Header) + total * sizeof(Entry);
  py::bytes out(nullptr, size);
  char* const first = PyBytes_AS_STRING(out.ptr());
  const std::uint64_t count = nodes_.size();
  std::memcpy(first, &count, sizeof(count));
  char* const headers = first + sizeof(count);
  char* const all_entries = headers + count * sizeof(Header);
  std::uint32_t written = 0;
  for (std::uint32_t number = 0; number < count; ++number) {
    Node& node = nodes_[number];
    const auto length = static_cast<std::uint32_t>(node.contents.size() / 2);
    const Header header{label(number), summary(number), written, length, node.layout, node.kind};
    std::memcpy(headers + number * sizeof(Header), &header, sizeof(Header));
    const bool is_described = std::size_t{node.described_at} + length <= earlier.size();
    const std::span<const Entry> own = is_described ? earlier.subspan(node.described_at, length) : entries(number);
    if (length > 0) std::memcpy(all_entries + written * sizeof(Entry), own.data(), own.size_bytes());
    node.entries = {};  // Memory is dear in a host.
    node.described_at = is_described || has_lasting_entries(node) ? written : no_number;
    written += length;
  }
  return out;
}

}  // namespace spawnloader::python
