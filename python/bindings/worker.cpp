#include <bit>
#include <cstring>
#include <utility>

#include "bindings.hpp"
#include "spawnloader/workers/forks.hpp"
#include "spawnloader/workers/lifeline.hpp"
#include "spawnloader/workers/packer.hpp"
#include "spawnloader/workers/serve.hpp"

namespace spawnloader::python {
namespace {

using namespace workers;

struct Dismissed : std::runtime_error {
  Dismissed() : std::runtime_error("the iterator has been closed") {}
};

/// A host's side of the runtime, around a handler written in Python.
class Session final : public Handler {
 public:
  explicit Session(const std::string& channel) : connection_(channel) {}

  void serve(py::object handler) {
    handler_ = std::move(handler);
    const WithoutGil released;
    workers::serve(connection_, workspace_, *this);
  }

  void note(std::string payload) {
    const WithoutGil released;
    connection_.send(Note{std::move(payload)});
  }
  Status& status() const noexcept { return connection_.status(); }

  py::list fetch(py::handle dataset, py::handle indices) {
    py::list samples;
    for (const py::handle index : indices) {
      reach(samples.size());
      samples.append(checked(PyObject_GetItem(dataset.ptr(), index.ptr())));
    }
    status().enter(Stage::collating);
    return samples;
  }

  py::list draw(py::handle iterator, std::size_t count) {
    py::list samples;
    while (samples.size() < count) {
      reach(samples.size());
      PyObject* const sample = PyIter_Next(iterator.ptr());
      if (sample == nullptr && PyErr_Occurred() == nullptr) break;
      samples.append(checked(sample));
    }
    status().enter(Stage::collating);
    return samples;
  }

  /// Room for `count` tensors like this one.
  py::object empty_stack(py::handle like, std::int64_t count) {
    return to_tensor(allocate(from_tensor(like).format, count));
  }

  /// None unless their bytes can simply be copied.
  py::object stack_tensors(py::handle samples) {
    const auto rows = tensor_rows(samples);
    if (!rows || rows->data.empty()) return py::none();
    Array out = allocate(rows->format, std::ssize(rows->data));
    stack(rows->data, rows->format.bytes(), out.data.get());
    return to_tensor(std::move(out));
  }

  /// Stacks contiguous arrays that are all like the tensor. None if they differ.
  py::object stack_buffers(py::handle like, const py::sequence& items) {
    std::vector<py::buffer_info> views;
    for (const py::handle item : items) {
      if (!py::type::handle_of(item).is(py::type::handle_of(items[0]))) return py::none();
      const auto& view = views.emplace_back(py::reinterpret_borrow<py::buffer>(item).request());
      if (view.format != views[0].format || view.shape != views[0].shape ||
          PyBuffer_IsContiguous(view.view(), 'C') == 0) {
        return py::none();
      }
    }
    Array out = allocate(from_tensor(like).format, std::ssize(views));
    const auto size = static_cast<std::size_t>(views.at(0).view()->len);
    if (size * views.size() != out.format.bytes()) return py::none();
    std::vector<const std::byte*> rows;
    rows.reserve(views.size());
    for (const auto& view : views) rows.push_back(static_cast<const std::byte*>(view.ptr));
    stack(rows, size, out.data.get());
    return to_tensor(std::move(out));
  }

  /// int64 for ints, or float64 for floats. None unless they are all exactly the one or the other.
  py::object stack_numbers(const py::sequence& items) {
    const bool real = PyFloat_CheckExact(py::object(items[0]).ptr());
    Array out = allocate({.kind = real ? Kind::real : Kind::integer, .item_size = 8}, py::ssize_t_cast(items.size()));
    for (std::size_t row = 0; row < static_cast<std::size_t>(out.format.shape[0]); ++row) {
      const py::object item = items[row];
      if (Py_TYPE(item.ptr()) != (real ? &PyFloat_Type : &PyLong_Type)) return py::none();
      int overflow = 0;
      const std::int64_t bits = real ? std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(item.ptr()))
                                     : PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);
      if (overflow != 0) return py::none();
      std::memcpy(out.data.get() + row * sizeof bits, &bits, sizeof bits);
    }
    return to_tensor(std::move(out));
  }

  void add(Array leaf) {
    static_cast<void>(leaf.format.span());  // Refuses an impossible format while Python can still report it.
    leaves_.push_back(std::move(leaf));
  }
  void discard_leaves() { leaves_.clear(); }
  /// Makes the task's answer from the leaves added so far.
  void answer(int outcome, std::string_view structure) {
    answer_ = pack(workspace_, static_cast<Outcome>(outcome), structure, std::exchange(leaves_, {}));
  }

 private:
  void reach(std::size_t position) const {
    if (status().ending.load(std::memory_order_relaxed) != 0) throw Dismissed();
    status().enter_sample(position);
  }

  // Another thread, or a forked child, may collate too. Only the serving thread has leases.
  Array allocate(Format format, std::int64_t count) {
    format.shape.insert(format.shape.begin(), count);
    if (std::this_thread::get_id() == thread_ && forks().depth == depth_ && workspace_.in_task()) {
      return allocate_leaf(workspace_, std::move(format));
    }
    format = Format::contiguous(format.kind, format.item_size, std::move(format.shape));
    return {allocate_private(format.bytes()), format};
  }

  bool call(const char* method, const auto&... payload) const {
    const py::gil_scoped_acquire gil;
    return py::bool_(handler_.attr(method)(py::bytes(payload)...));
  }
  bool accepts(std::string_view payload) override { return call("accepts", payload); }
  void begin(std::string_view payload) override { call("begin", payload); }
  void restart(std::string_view payload) override { call("restart", payload); }
  void drop() override { call("drop"); }
  bool reset() override { return call("reset"); }
  Answer run(std::string_view payload) override {
    const py::gil_scoped_acquire gil;
    handler_.attr("run")(decode_indices(payload));
    return std::exchange(answer_, {});
  }

  Connection connection_;
  Workspace workspace_{connection_};
  py::object handler_;
  std::vector<Array> leaves_;
  Answer answer_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::uint64_t depth_ = forks().depth;
};

}  // namespace

void bind_worker(py::module_& module) {
  py::register_local_exception<Dismissed>(module, "Dismissed", PyExc_BaseException);
  py::register_local_exception<Refused>(module, "Refused", PyExc_MemoryError);
  module.def("become_host", become_host);
  module.attr("EXIT_CANNOT_SERVE") = exit_cannot_serve;
  module.attr("LARGEST_INLINE_LEAF") = largest_inline_leaf;
  module.attr("INITIALISING") = static_cast<int>(Stage::initialising);
  module.attr("SAMPLE") = static_cast<int>(Stage::sample);
  module.attr("COLLATING") = static_cast<int>(Stage::collating);
  module.attr("SENDING") = static_cast<int>(Stage::sending);

  py::class_<Session>(module, "Session")
      .def(py::init<std::string>())
      .def("serve", &Session::serve)
      .def("note", &Session::note)
      .def("enter",
           [](const Session& self, std::uint8_t stage) {
             self.status().enter(static_cast<Stage>(stage));
             if (static_cast<Stage>(stage) == Stage::sample) self.status().position = every_position;
           })
      .def("advance", [](const Session& self) { ++self.status().progress; })
      .def("fetch", &Session::fetch)
      .def("draw", &Session::draw)
      .def("empty_stack", &Session::empty_stack)
      .def("stack_tensors", &Session::stack_tensors)
      .def("stack_buffers", &Session::stack_buffers)
      .def("stack_numbers", &Session::stack_numbers)
      .def("add_tensor", [](Session& self, py::handle tensor) { self.add(from_tensor(tensor)); })
      .def("add_buffer", [](Session& self, py::handle buffer) { self.add(from_buffer(buffer)); })
      .def("discard_leaves", &Session::discard_leaves)
      .def("answer", &Session::answer);
}

}  // namespace spawnloader::python
