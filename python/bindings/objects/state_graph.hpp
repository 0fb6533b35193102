// Records what each object in a graph holds, so that changes can be found, and compared with another process's graph.
//
// Each object that is not a number or a string is a node. Its contents are pairs of a key and a value: first its
// attributes, and then its items. An item of a list or set is its own key.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "../bindings.hpp"
#include "object_table.hpp"

namespace spawnloader::python {

class ProgramWriter;

/// `state/kinds.py` has the same numbers, and says what each means.
enum class NodeKind : std::uint8_t {
  leaf,
  wildcard,
  foreign,
  opaque,
  fixed,
  instance,
  dict,
  list,
  set,
  custom_dict,
  custom_list,
  cell,
  function,
  klass,
  module,
};

/// A pair of a node's contents, in a form that means the same in another process.
struct Entry {
  std::uint64_t key;
  std::uint64_t value;  // A hash of a number or string, which is even, or twice a node's number plus one.
};

class StateGraph {
 public:
  /// The root is node 0.
  StateGraph(py::handle root, py::object hooks);

  std::uint32_t number(const PyObject* object) const noexcept { return numbers_.find(object); }
  py::object object(std::uint32_t node) const { return nodes_.at(node).object ? nodes_[node].object : py::none(); }
  /// The name of the nearest module on the way to the node.
  py::object owner(std::uint32_t node) const { return nodes_.at(node).owner; }
  NodeKind kind(std::uint32_t node) const { return nodes_.at(node).kind; }
  /// Whether it matters that an object is this very one, and not an equal one.
  bool has_identity(std::uint32_t node) const;
  std::size_t size() const noexcept { return nodes_.size(); }

  /// Makes the object a leaf.
  void seal(py::handle object);
  /// The nodes that no longer hold what is recorded.
  py::list changed();
  bool has_changed(std::uint32_t node);
  py::list opaque_nodes() const;
  /// The opaque nodes whose state is not what it was when it was last read. It is read again.
  py::list changed_states();
  /// The state of this opaque node will be read again.
  void forget_state(std::uint32_t node) { nodes_.at(node).label = 0; }
  /// Makes sure that the two lists above will show a change of the node. Returns false if they cannot.
  bool watch(std::uint32_t node);
  /// The number of attributes, and a list of alternating keys and values.
  py::tuple recorded(std::uint32_t node) const;
  py::tuple current(std::uint32_t node);
  /// Records these contents. Whatever they reach that is new is recorded as it is now.
  void record(std::uint32_t node, std::uint32_t attributes, const py::list& contents);

  /// `latest` is what the last call returned, or None. What has not changed is copied from there.
  py::bytes describe(py::handle latest);
  /// Compares with another process's description. `state_graph_match.cpp` gives the result's form.
  /// The nodes in `apart` get no partner.
  py::tuple match(py::handle description, const py::dict& settled, const py::list& writers, const py::frozenset& apart);

 private:
  class Match;

  struct TypeInfo {
    py::object type;
    NodeKind kind = NodeKind::leaf;
    bool has_dict = false;
    bool is_value = false;  // Equal instances can take each other's place.
    std::vector<std::pair<py::object, py::object>> slots;
  };
  struct Node {
    py::object object;
    py::object owner;
    const TypeInfo* info = nullptr;
    std::vector<py::object> contents;
    std::vector<Entry> entries;  // Made on first use, like the label.
    std::uint64_t label = 0;
    std::uint64_t atoms = 0;                 // Likewise.
    std::uint32_t described_at = no_number;  // Where the latest description has its entries, if they still hold.
    std::uint32_t attributes = 0;
    std::uint32_t holders = 0;
    std::uint32_t layout = 0;
    NodeKind kind = NodeKind::leaf;

    void forget_hashes() {
      entries = {};
      atoms = 0;
      described_at = no_number;
    }
  };
  /// The references are borrowed, from the object or from `parts`.
  struct Reading {
    std::vector<PyObject*> contents;
    std::uint32_t attributes = 0;
    py::object parts;

    void add(PyObject* key, PyObject* value) {
      contents.push_back(key);
      contents.push_back(value);
    }
  };

  static bool is_atom(PyObject* object) noexcept;
  /// For a set, a hash of which slots it has used. They decide the order of what is added later.
  static std::uint32_t layout_of(const Node& node) noexcept;
  static bool has_lasting_entries(const Node& node);
  static PyObject* home_of(PyObject* definition, NodeKind kind);
  const TypeInfo& info_of(PyObject* object);
  std::uint32_t add(PyObject* object, const py::object& owner);
  bool has_changed(const Node& node, Reading& reading);
  void read(const Node& node, Reading& reading);
  void read_namespace(const Node& node, PyObject* names, Reading& reading) const;
  void read_items(const Node& node, Reading& reading) const;
  void store(std::uint32_t node, const Reading& reading);
  void store_pending();
  void release(std::vector<py::object> contents);

  std::uint64_t atom_hash(PyObject* atom);
  /// Equal for two nodes that may be counterparts.
  std::uint64_t label(std::uint32_t node);
  /// A hash of the numbers and strings that the node holds directly.
  std::uint64_t own_atoms(Node& node);
  /// The same, with those of its attributes.
  std::uint64_t summary(std::uint32_t node);
  std::uint64_t key_hash(PyObject* key, int depth);
  std::span<const Entry> entries(std::uint32_t node);

  py::object hooks_;
  py::dict skipped_;
  std::deque<Node> nodes_;
  ObjectTable numbers_;
  std::unordered_map<PyTypeObject*, TypeInfo> types_;
  std::vector<std::uint32_t> pending_;
};

}  // namespace spawnloader::python
