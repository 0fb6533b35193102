// Copies a graph of Python objects to another process, as a program for a stack machine.
//
// Unlike pickle it keeps a set's order and an interned string's identity, has no limit on depth, goes on after an
// object that fails to load, and lets a later program refer to the objects of an earlier one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../bindings.hpp"
#include "object_table.hpp"

namespace spawnloader::python {

class StateGraph;

enum class Op : std::uint8_t {
  // These push a value. A number or a size follows as a varint.
  none,
  yes,
  no,
  integer,
  real,
  bytes,
  text,
  interned_text,
  list,
  dict,
  set,
  recall,     // The number of a program, and a position among its remembered objects.
  own_dict,   // The `__dict__` of the instance on top.
              // These replace values on top with one.
  tuple,      // A count.
  frozenset,  // A count, and the table's layout.
  name,       // A module's name and a qualified name.
  call,       // A function and its arguments.
  instance,   // A class.
              // These consume values, and change the object below them.
  fill_list,  // A count.
  fill_set,   // A count, and the table's layout.
  set_item,
  set_dict,
  build,  // A function and a state, which is its second argument.
  remember,
  remember_node,  // A node of the graph. If it has a counterpart here, that is remembered in place of the copy.
  pop,
};

class ProgramWriter {
 public:
  /// `earlier` are the writers of the programs that the reader will have run. They must outlive this one.
  ProgramWriter(const py::list& earlier, const StateGraph* graph, bool marks_nodes);

  /// Appends a program that leaves the value on the stack. If it throws, nothing is appended.
  /// `kept` receives the remembered objects. Python holds it, so that the collector sees those references.
  void write(py::handle value, const py::list& kept, py::handle hooks);

  std::string_view program() const noexcept { return program_; }
  void forget_program() { std::string().swap(program_); }
  bool has_copied(const PyObject* object) const noexcept;
  /// Whether this and the other writer have each made a copy of one object.
  bool overlaps(const py::list& kept, const ProgramWriter& other) const;
  /// Whether the other writer has written the address of one of the remembered objects as an int.
  bool is_named_by_address(const ProgramWriter& other) const;
  const std::vector<std::uint32_t>& nodes() const noexcept { return nodes_; }

 private:
  class Run;

  std::vector<const ProgramWriter*> earlier_;
  const StateGraph* graph_;
  bool marks_nodes_;
  std::string program_;
  ObjectTable positions_;
  std::vector<bool> is_copy_;
  std::vector<std::uintptr_t> addresses_;
  std::vector<std::uint32_t> nodes_;
};

/// Runs a program, and returns its stack. The last list in `remembered` receives this program's objects.
py::list run_program(py::handle program, const py::list& remembered, py::handle hooks);

/// A hash of what these lists, dicts, sets and instances of `record_types` hold, and of where NumPy arrays' items lie.
/// It is zero if tuples are nested too deeply to tell.
std::uint64_t fingerprint(const py::list& objects, const py::list& record_types);

}  // namespace spawnloader::python
