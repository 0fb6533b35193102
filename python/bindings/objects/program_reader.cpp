// Runs the program that ProgramWriter wrote. An object that fails to load is replaced by what a hook gives.
#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "program.hpp"

namespace spawnloader::python {
namespace {

[[noreturn]] void refuse_program() { throw py::value_error("the dataset's objects arrived damaged"); }

/// What a set keeps in the slot of a removed member.
PyObject* removed_marker() {
  const py::set set;
  PySet_Add(set.ptr(), Py_False);  // Its hash is 0.
  PySet_Discard(set.ptr(), Py_False);
  return reinterpret_cast<PySetObject*>(set.ptr())->table[0].key;
}

class ProgramReader {
 public:
  ProgramReader(std::string_view program, const py::list& remembered, py::handle hooks)
      : rest_(program),
        all_(remembered),
        own_(remembered[remembered.size() - 1]),
        hooks_(hooks),
        failure_type_(hooks.attr("failure_type")) {}

  py::list run() {
    while (!rest_.empty()) step(static_cast<Op>(take(1)[0]));
    py::list values;
    for (const py::object& each : stack_) values.append(each);
    return values;
  }

 private:
  const char* take(std::size_t size) {
    if (size > rest_.size()) refuse_program();
    const char* const start = rest_.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
    rest_.remove_prefix(size);
    return start;
  }
  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1)[0]);
      value |= static_cast<std::uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    refuse_program();
  }
  template <typename Word>
  Word word() {
    Word value{};
    std::memcpy(&value, take(sizeof(Word)), sizeof(Word));
    return value;
  }

  void push(PyObject* made) { stack_.push_back(checked(made)); }
  std::span<py::object> last(std::uint64_t count) {
    if (count > stack_.size()) refuse_program();
    return std::span(stack_).last(count);
  }
  py::object& top() { return last(1)[0]; }
  py::object pop() {
    py::object value = std::move(top());
    stack_.pop_back();
    return value;
  }
  py::object pop_tuple(std::uint64_t count) {
    const auto items = last(count);
    py::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
    for (std::size_t at = 0; at < count; ++at) PyTuple_SET_ITEM(tuple.ptr(), at, items[at].release().ptr());
    stack_.resize(stack_.size() - count);
    return tuple;
  }

  bool has_failed(py::handle value) const { return py::type::handle_of(value).is(failure_type_); }
  /// Takes the pending exception, and returns what stands for the object that could not be made.
  py::object failure() const {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0 || PyErr_ExceptionMatches(PyExc_MemoryError) != 0) {
      throw py::error_already_set();
    }
    return hooks_.attr("fail")(py::error_already_set().value());
  }
  void push_or_fail(PyObject* made) { stack_.push_back(made != nullptr ? checked(made) : failure()); }
  /// Keeps later references from finding an object that is only half built.
  void give_up_top() {
    const py::object stand_in = failure();
    for (std::size_t at = own_.size(); at-- > 0;) {
      if (PyList_GET_ITEM(own_.ptr(), at) == top().ptr()) {
        own_[at] = stand_in;
        break;
      }
    }
    top() = stand_in;
  }

  void step(Op op) {
    switch (op) {
      case Op::none:
        return stack_.push_back(py::none());
      case Op::yes:
      case Op::no:
        return stack_.push_back(py::bool_(op == Op::yes));
      case Op::integer: {
        const std::uint64_t folded = number();
        return push(PyLong_FromLongLong(static_cast<long long>((folded >> 1) ^ (0 - (folded & 1)))));
      }
      case Op::real:
        return push(PyFloat_FromDouble(word<double>()));
      case Op::bytes: {
        const std::uint64_t size = number();
        return push(PyBytes_FromStringAndSize(take(size), static_cast<Py_ssize_t>(size)));
      }
      case Op::text:
      case Op::interned_text:
        return push_text(op == Op::interned_text);
      case Op::list:
        return push(PyList_New(0));
      case Op::dict:
        return push(PyDict_New());
      case Op::set:
        return push(PySet_New(nullptr));
      case Op::recall:
        return recall();
      case Op::own_dict:
        return push(has_failed(top()) ? PyDict_New() : PyObject_GenericGetDict(top().ptr(), nullptr));
      case Op::tuple:
        return stack_.push_back(pop_tuple(number()));
      case Op::frozenset:
      case Op::fill_set:
        return read_set(op == Op::frozenset);
      case Op::name:
        return push_or_fail(PyObject_Call(hooks_.attr("find").ptr(), pop_tuple(2).ptr(), nullptr));
      case Op::call:
        return call();
      case Op::instance:
        return make_instance();
      case Op::remember:
        return own_.append(top());
      case Op::remember_node:
        return own_.append(hooks_.attr("counterpart")(number(), top()));
      case Op::pop:
        pop();
        return;
      default:
        return change_object(op);
    }
  }

  void change_object(Op op) {
    int result = 0;
    if (op == Op::fill_list) {
      const py::object items = pop_tuple(number());
      result = PyList_SetSlice(top().ptr(), 0, 0, items.ptr());
    } else if (op == Op::set_item) {
      const py::object value = pop();
      const py::object key = pop();
      result = has_failed(top()) ? 0 : PyDict_SetItem(top().ptr(), key.ptr(), value.ptr());
    } else if (op == Op::set_dict) {
      const py::object attributes = pop();
      result = has_failed(top()) ? 0 : PyObject_GenericSetDict(top().ptr(), attributes.ptr(), nullptr);
    } else if (op == Op::build) {
      const py::object state = pop();
      const py::object setter = pop();
      if (has_failed(top())) return;
      PyObject* const done = PyObject_CallFunctionObjArgs(setter.ptr(), top().ptr(), state.ptr(), nullptr);
      result = py::reinterpret_steal<py::object>(done) ? 0 : -1;
    } else {
      refuse_program();
    }
    if (result != 0) give_up_top();
  }

  void push_text(bool is_interned) {
    const std::uint64_t header = number();
    const std::uint64_t width = header % 4 + 1;
    const std::uint64_t length = header / 4;
    const char* data = take(length * width);
    if (width > 1) {  // Wide characters must be aligned.
      aligned_.resize(length);
      data = static_cast<const char*>(std::memcpy(aligned_.data(), data, length * width));
    }
    PyObject* text = PyUnicode_FromKindAndData(static_cast<int>(width), data, static_cast<Py_ssize_t>(length));
    if (text != nullptr && is_interned) PyUnicode_InternInPlace(&text);
    push(text);
  }

  void recall() {
    PyObject* const objects = PyList_GetItem(all_.ptr(), static_cast<Py_ssize_t>(number()));
    PyObject* const found = objects != nullptr ? PyList_GetItem(objects, static_cast<Py_ssize_t>(number())) : nullptr;
    push(Py_XNewRef(found));
  }

  void call() {
    const py::object arguments = pop();
    const py::object function = pop();
    if (has_failed(function)) return stack_.push_back(function);  // It keeps the first cause.
    push_or_fail(PyObject_CallObject(function.ptr(), arguments.ptr()));
  }

  void make_instance() {
    if (has_failed(top())) return;
    const py::object kind = pop();
    push_or_fail(PyObject_CallOneArg(new_object_.ptr(), kind.ptr()));
  }

  void read_set(bool is_frozen) {
    const py::object members = pop_tuple(number());
    const std::uint64_t mask = number();
    const std::uint64_t fill = number();
    const std::uint64_t finger = number();
    if (fill > rest_.size() || fill > mask || !std::has_single_bit(mask + 1) || mask < PySet_MINSIZE - 1) {
      refuse_program();
    }
    std::vector<std::pair<std::uint64_t, Py_hash_t>> slots(fill);
    for (auto& [slot, hash] : slots) {
      slot = number() & mask;
      hash = word<Py_hash_t>();
    }
    if (is_frozen) push(PyFrozenSet_New(nullptr));
    if (!PyAnySet_CheckExact(top().ptr())) refuse_program();
    if (PySet_GET_SIZE(top().ptr()) == 0 && has_same_hashes(members, slots)) {
      return copy_table(members, slots, mask, finger);
    }
    for (const py::handle member : members) {
      if (PySet_Add(top().ptr(), member.ptr()) != 0) return give_up_top();
    }
    const std::vector<py::object> order = items_of(top());
    if (!std::ranges::equal(order, items_of(members), &py::object::is)) hooks_.attr("reordered")(top());
  }

  static bool has_same_hashes(py::handle members, std::span<const std::pair<std::uint64_t, Py_hash_t>> slots) {
    Py_ssize_t count = 0;
    for (const auto& [slot, hash] : slots) {
      if (hash == -1) continue;
      PyObject* const member = PyTuple_GetItem(members.ptr(), count++);
      if (member == nullptr || PyObject_Hash(member) != hash) {
        PyErr_Clear();
        return false;
      }
    }
    return true;
  }

  // A set's order depends on its whole history, so each member is put in the slot that it had.
  void copy_table(py::handle members, std::span<const std::pair<std::uint64_t, Py_hash_t>> slots, std::uint64_t mask,
                  std::uint64_t finger) {
    auto& set = *reinterpret_cast<PySetObject*>(top().ptr());
    if (mask >= PySet_MINSIZE) {
      auto* const table = static_cast<setentry*>(PyMem_Calloc(mask + 1, sizeof(setentry)));
      if (table == nullptr) throw std::bad_alloc();
      set.table = table;
      set.mask = static_cast<Py_ssize_t>(mask);
    }
    set.finger = static_cast<Py_ssize_t>(finger);
    for (const auto& [slot, hash] : slots) {
      set.table[slot].key = hash == -1 ? removed_ : Py_NewRef(PyTuple_GET_ITEM(members.ptr(), set.used));
      set.table[slot].hash = hash;
      set.used += hash == -1 ? 0 : 1;
      ++set.fill;
    }
  }

  std::string_view rest_;
  const py::list& all_;
  py::list own_;
  py::handle hooks_;
  py::object failure_type_;
  py::object new_object_ = py::handle(reinterpret_cast<PyObject*>(&PyBaseObject_Type)).attr("__new__");
  PyObject* removed_ = removed_marker();
  std::vector<py::object> stack_;
  std::vector<Py_UCS4> aligned_;
};

}  // namespace

py::list run_program(py::handle program, const py::list& remembered, py::handle hooks) {
  const workers::Array bytes = from_buffer(program);
  return ProgramReader({reinterpret_cast<const char*>(bytes.data.get()), bytes.format.bytes()}, remembered, hooks)
      .run();
}

}  // namespace spawnloader::python
