// Exposes the host's main loop, sample fetching and batch packing to the Python worker.
#include <pybind11/stl/filesystem.h>

#include <stdexcept>
#include <utility>

#include "collate.hpp"
#include "profile_timer.hpp"
#include "tensors.hpp"
#include "workers/host/packer.hpp"
#include "workers/host/serve.hpp"
#include "workers/os/forks.hpp"
#include "workers/os/host_setup.hpp"
#include "workers/os/write_guard.hpp"

namespace spawnloader::python {
namespace {

using namespace workers;

struct IteratorClosed : std::runtime_error {
  IteratorClosed() : std::runtime_error("the iterator has been closed") {}
};

/// Connects the host's main loop to a handler that is written in Python.
class Session final : public Handler {
 public:
  explicit Session(const std::string& channel) : connection_(channel) {}

  void serve(py::object handler) {
    handler_ = std::move(handler);
    run_ = handler_.attr("run");
    const WithoutGil released;
    workers::serve(connection_, workspace_, *this);
  }

  void note(std::string payload) {
    const WithoutGil released;
    connection_.send(Note{std::move(payload)});
  }
  Status& status() const noexcept { return connection_.status(); }

  /// The trainer may be waiting for this to start another host, and `worker_init_fn` may wait for that host's worker.
  void finish_loading() const {
    status().enter(Stage::initialising);
    connection_.wake_service();
  }

  /// From now on, calls `record(seconds)` at random moments in samples and collation.
  void start_profile(py::object record) { timer_ = &ProfileTimer::start(status(), std::move(record)); }

  /// Wraps Python's function that imports a module, so that its time is known. The result adds no frame to the stack.
  py::cpp_function timed_import(py::object load) {
    return py::cpp_function([this, load = std::move(load)](const py::args& arguments) {
      const bool is_timed = is_serving_thread() && status().importing == 0;
      if (is_timed) status().begin_import();
      PyObject* const module = PyObject_CallObject(load.ptr(), arguments.ptr());
      if (is_timed && is_serving_thread()) status().end_import();
      return checked(module);
    });
  }

  py::list fetch(py::handle dataset, py::handle indices) {
    py::list samples;
    for (const py::handle index : indices) {
      begin_sample(samples.size());
      samples.append(checked(PyObject_GetItem(dataset.ptr(), index.ptr())));
    }
    status().enter(Stage::collating);
    return samples;
  }

  py::list fetch_from_iterator(py::handle iterator, std::size_t count) {
    py::list samples;
    while (samples.size() < count) {
      begin_sample(samples.size());
      PyObject* const sample = PyIter_Next(iterator.ptr());
      if (sample == nullptr && PyErr_Occurred() == nullptr) break;
      samples.append(checked(sample));
    }
    status().enter(Stage::collating);
    return samples;
  }

  /// Allocates a tensor for `count` tensors like this one.
  py::object empty_stack(py::handle like, std::int64_t count) {
    return to_tensor(allocate(stacked(from_tensor(like).format, count)));
  }

  /// Stacks the samples into one tensor. Returns None unless their bytes can simply be copied.
  py::object stack(py::handle samples, const Column::Types& types) {
    const auto column = Column::read(items_of(samples), types);
    return column ? to_tensor(fill(*column)) : py::none();
  }

  /// Collates the samples into this task's leaves, and returns the structure around them. Returns None if only Python
  /// can collate them.
  py::object collate(py::handle samples, const Column::Types& types, py::handle placeholder) {
    leaves_.clear();
    auto collation = plan_collation(samples, types, placeholder);
    if (!collation) return py::none();
    for (const Column& column : collation->columns) leaves_.push_back(fill(column));
    return std::move(collation->structure);
  }

  void add(Array leaf) {
    static_cast<void>(leaf.format.span());  // This throws for an invalid format while Python can still report it.
    leaves_.push_back(std::move(leaf));
  }
  /// Adds a contiguous tensor leaf, and returns a memoryview to fill it through. `kind` is a type code of DLPack.
  py::object new_leaf(std::uint8_t kind, std::size_t item_size, const py::tuple& lengths) {
    std::vector<std::int64_t> shape;
    shape.reserve(lengths.size());
    for (const py::handle length : lengths) shape.push_back(length.cast<std::int64_t>());
    leaves_.push_back(allocate(Format::contiguous(static_cast<Kind>(kind), item_size, std::move(shape))));
    return to_buffer(leaves_.back());
  }
  void discard_leaves() { leaves_.clear(); }
  /// Makes the task's answer from the leaves added so far.
  void answer(int outcome, std::string_view structure) {
    answer_ = pack(workspace_, static_cast<Outcome>(outcome), structure, std::exchange(leaves_, {}));
  }

 private:
  bool is_serving_thread() const { return std::this_thread::get_id() == thread_ && forks().depth == depth_; }

  void begin_sample(std::size_t position) const {
    if (status().ending.load(std::memory_order_relaxed) != 0) throw IteratorClosed();
    status().enter_sample(position);
  }

  // Another thread or a forked child may collate too. They get private memory, because only the serving thread may use
  // the leases.
  Array allocate(Format format) {
    if (is_serving_thread() && workspace_.in_task()) {
      return allocate_leaf(workspace_, std::move(format));
    }
    auto data = allocate_private(format.bytes());
    return {std::move(data), std::move(format)};
  }

  Array fill(const Column& column) {
    Array out = allocate(column.format());
    column.copy_to(out.data.get());
    return out;
  }

  bool call(const char* method, const auto&... payload) const {
    const py::gil_scoped_acquire gil;
    return py::bool_(handler_.attr(method)(py::bytes(payload)...));
  }
  void preload(std::string_view payload) override { call("preload", payload); }
  bool accepts(std::string_view payload) override { return call("accepts", payload); }
  void begin(std::string_view payload) override { call("begin", payload); }
  void begin_epoch(std::string_view payload) override { call("begin_epoch", payload); }
  void drop() override { call("drop"); }
  bool reset() override { return call("reset"); }
  Answer run(std::string_view payload) override {
    if (timer_ != nullptr) timer_->begin_task();
    const py::gil_scoped_acquire gil;
    checked(PyObject_CallOneArg(run_.ptr(), decode_indices(payload).ptr()));
    return std::exchange(answer_, {});
  }

  Connection connection_;
  Workspace workspace_{connection_};
  py::object handler_;
  py::object run_;
  std::vector<Array> leaves_;
  Answer answer_;
  ProfileTimer* timer_ = nullptr;
  std::thread::id thread_ = std::this_thread::get_id();
  std::uint64_t depth_ = forks().depth;
};

// Python runs the action on its main thread, between two bytecodes.
void add_pending_call(py::object action) {
  const auto run = [](void* pending) {
    const auto function = py::reinterpret_steal<py::object>(static_cast<PyObject*>(pending));
    return py::reinterpret_steal<py::object>(PyObject_CallNoArgs(function.ptr())) ? 0 : -1;
  };
  if (Py_AddPendingCall(run, action.ptr()) != 0) throw std::runtime_error("Python's queue of pending calls is full");
  action.release();
}

// A class with __getitem__ is both a mapping and a sequence for C code. This leaves only the former.
void clear_sequence_slots(const py::type& type) {
  auto* const object = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (PyType_HasFeature(object, Py_TPFLAGS_HEAPTYPE) == 0) throw py::type_error("the class is not written in Python");
  object->tp_as_sequence->sq_item = nullptr;
  object->tp_as_sequence->sq_ass_item = nullptr;
}

}  // namespace

void bind_worker(py::module_& module) {
  py::register_local_exception<IteratorClosed>(module, "IteratorClosed", PyExc_BaseException);
  py::register_local_exception<OutOfSharedMemory>(module, "OutOfSharedMemory", PyExc_MemoryError);
  module.def("add_pending_call", add_pending_call);
  module.def("clear_sequence_slots", clear_sequence_slots);
  module.def("become_host", become_host);
  module.def("guard_writes", guard_writes);
  module.def("refused_writes", refused_writes);
  module.def("reset_refused_writes", reset_refused_writes);
  module.def("was_created_under_guard", was_created_under_guard);
  module.attr("EXIT_CANNOT_SERVE") = exit_cannot_serve;
  module.attr("LARGEST_INLINE_LEAF") = largest_inline_leaf;
  module.attr("INITIALISING") = static_cast<int>(Stage::initialising);
  module.attr("SAMPLE") = static_cast<int>(Stage::sample);
  module.attr("COLLATING") = static_cast<int>(Stage::collating);
  module.attr("LEASING") = static_cast<int>(Stage::leasing);
  module.attr("SENDING") = static_cast<int>(Stage::sending);

  py::class_<Column::Types>(module, "ColumnTypes")
      .def(py::init<py::type, py::type, py::object>(), py::arg(), py::arg(), py::arg() = py::none());
  py::class_<Session>(module, "Session")
      .def(py::init<std::string>())
      .def("serve", &Session::serve)
      .def("note", &Session::note)
      .def("start_profile", &Session::start_profile)
      .def("timed_import", &Session::timed_import)
      .def("finish_loading", &Session::finish_loading)
      .def("enter",
           [](const Session& self, std::uint8_t stage) {
             self.status().enter(static_cast<Stage>(stage));
             if (static_cast<Stage>(stage) == Stage::sample) self.status().position = every_position;
           })
      .def("advance", [](const Session& self) { ++self.status().progress; })
      .def("fetch", &Session::fetch)
      .def("fetch_from_iterator", &Session::fetch_from_iterator)
      .def("empty_stack", &Session::empty_stack)
      .def("stack", &Session::stack)
      .def("collate", &Session::collate)
      .def("add_tensor", [](Session& self, py::handle tensor) { self.add(from_tensor(tensor)); })
      .def("add_array", [](Session& self, py::handle array) { self.add(from_array(array)); })
      .def("add_buffer", [](Session& self, py::handle buffer) { self.add(from_buffer(buffer)); })
      .def("new_leaf", &Session::new_leaf)
      .def("discard_leaves", &Session::discard_leaves)
      .def("answer", &Session::answer);
}

}  // namespace spawnloader::python
