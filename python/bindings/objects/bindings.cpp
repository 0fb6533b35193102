// Exposes the writer and reader of object graphs, and state graphs, to Python.
#include <algorithm>

#include "program.hpp"
#include "state_graph.hpp"

namespace spawnloader::python {
namespace {

// CPython finalizes an object only once, so running an empty finalizer now keeps __del__ from running later.
void skip_finalizer(py::handle value) {
  auto& finalize = Py_TYPE(value.ptr())->tp_finalize;
  const auto real = std::exchange(finalize, +[](PyObject* /*value*/) {});
  PyObject_CallFinalizer(value.ptr());
  finalize = real;
}

/// Makes a native object refer to another object, where it has no attribute for that.
void replace_member(py::handle owner, py::handle old, py::handle replacement) {
  const auto size = static_cast<std::size_t>(Py_TYPE(owner.ptr())->tp_basicsize) / sizeof(PyObject*);
  const auto members = std::span(reinterpret_cast<PyObject**>(owner.ptr()), size);
  const auto found = std::ranges::find(members, old.ptr());
  if (found == members.end()) throw py::value_error("the object has no such member");
  *found = replacement.inc_ref().ptr();
  old.dec_ref();
}

/// Gives a set the members of another, each in the same slot, so that both have the same order.
void copy_set(py::handle target, py::handle source) {
  if (!PySet_Check(target.ptr()) || !PySet_Check(source.ptr()) || target.is(source)) {
    throw py::type_error("these are not two sets");
  }
  const py::object members = checked(PySequence_List(target.ptr()));  // No destructor may run in between.
  PySet_Clear(target.ptr());
  auto& to = *reinterpret_cast<PySetObject*>(target.ptr());
  const auto& from = *reinterpret_cast<PySetObject*>(source.ptr());
  const std::span slots(from.table, static_cast<std::size_t>(from.mask) + 1);
  if (slots.size() > PySet_MINSIZE) {
    auto* const table = static_cast<setentry*>(PyMem_Calloc(slots.size(), sizeof(setentry)));
    if (table == nullptr) throw std::bad_alloc();
    to.table = table;
  }
  std::ranges::copy(slots, to.table);
  for (const setentry& slot : slots) Py_XINCREF(slot.hash == -1 ? nullptr : slot.key);
  to.mask = from.mask;
  to.fill = from.fill;
  to.used = from.used;
  to.finger = from.finger;
}

}  // namespace

void bind_objects(py::module_& module) {
  module.def("skip_finalizer", skip_finalizer);
  module.def("replace_member", replace_member);
  module.def("copy_set", copy_set);
  module.def("run_program", run_program);
  module.def("fingerprint", fingerprint);

  py::class_<StateGraph>(module, "StateGraph")
      .def(py::init<py::handle, py::object>())
      .def("__len__", &StateGraph::size)
      .def("number",
           [](const StateGraph& self, py::handle object) {
             const std::uint32_t node = self.number(object.ptr());
             return node == no_number ? py::object(py::none()) : py::int_(node);
           })
      .def("object", &StateGraph::object)
      .def("owner", &StateGraph::owner)
      .def("kind", [](const StateGraph& self, std::uint32_t node) { return static_cast<int>(self.kind(node)); })
      .def("seal", &StateGraph::seal)
      .def("changed", &StateGraph::changed)
      .def("has_changed", py::overload_cast<std::uint32_t>(&StateGraph::has_changed))
      .def("opaque_nodes", &StateGraph::opaque_nodes)
      .def("changed_states", &StateGraph::changed_states)
      .def("forget_state", &StateGraph::forget_state)
      .def("watch", &StateGraph::watch)
      .def("recorded", &StateGraph::recorded)
      .def("current", &StateGraph::current)
      .def("record", &StateGraph::record)
      .def("describe", &StateGraph::describe)
      .def("match", &StateGraph::match);

  py::class_<ProgramWriter>(module, "ProgramWriter")
      .def(py::init<const py::list&, const StateGraph*, bool>(), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("write", &ProgramWriter::write)
      .def("program",
           [](const ProgramWriter& self) {
             // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows
             return py::memoryview::from_memory(self.program().data(), std::ssize(self.program()));
           })
      .def("forget_program", &ProgramWriter::forget_program)
      .def("has_copied", [](const ProgramWriter& self, py::handle object) { return self.has_copied(object.ptr()); })
      .def("overlaps", &ProgramWriter::overlaps)
      .def("is_named_by_address", &ProgramWriter::is_named_by_address)
      .def("nodes", [](const ProgramWriter& self) {
        py::list nodes;
        for (const std::uint32_t node : self.nodes()) nodes.append(node);
        return nodes;
      });
}

}  // namespace spawnloader::python
