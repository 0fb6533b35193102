// Exposes native datasets, and the payloads of their hosts, to Python.
#include <pybind11/stl.h>

#include <mutex>

#include "bindings.hpp"
#include "tensors.hpp"
#include "workers/native/native_dataset.hpp"

namespace spawnloader::python {
namespace {

using namespace workers;
using Indices = std::vector<std::int64_t>;

py::dict by_name(const native::Contents& contents, const py::list& leaves) {
  py::dict fields;
  py::ssize_t next = 0;
  for (const native::Field& field : contents.list) {
    const py::ssize_t first = next;
    next += field.ragged ? py::ssize_t_cast(contents.samples) : 1;
    fields[text(field.name)] = field.ragged ? py::object(leaves[py::slice(first, next, 1)])
                                            : py::object(leaves[static_cast<std::size_t>(first)]);
  }
  if (static_cast<std::size_t>(next) != leaves.size()) throw shm::Corruption("a batch has the wrong number of leaves");
  return fields;
}

// A dataset's message may be invalid UTF-8, so it is decoded with replacement characters.
[[noreturn]] void raise(PyObject* kind, std::string_view message) {
  PyErr_SetObject(kind, text(message).ptr());
  throw py::error_already_set();
}

class OpenDataset {
 public:
  OpenDataset(const std::string& library, const std::string& argument) : dataset_(from_utf8(library), argument) {}

  std::int64_t size() const noexcept { return dataset_.size(); }

  py::dict make(Indices indices, std::uint64_t seed) {
    native::BatchData made;
    try {
      const WithoutGil released;
      const std::scoped_lock lock(mutex_);
      made = dataset_.make({seed, std::move(indices)});
    } catch (const native::Failure& failure) {
      raise(PyExc_RuntimeError, failure.message);
    }
    py::list leaves;
    for (Array& leaf : made.leaves) leaves.append(to_tensor(std::move(leaf)));
    return by_name(made.contents, leaves);
  }

 private:
  native::Dataset dataset_;
  std::mutex mutex_;
};

}  // namespace

void bind_native(py::module_& module) {
  py::class_<OpenDataset>(module, "OpenDataset")
      .def(py::init([](const std::string& library, const std::string& argument) {
        try {
          const WithoutGil released;
          return std::make_unique<OpenDataset>(library, argument);
        } catch (const std::runtime_error& error) {
          raise(PyExc_OSError, error.what());
        }
      }))
      .def("__len__", &OpenDataset::size)
      .def("make", &OpenDataset::make);

  module.def("encode_open_arguments", [](std::string library, std::string argument, std::string directory,
                                         std::string cache_name, std::uint64_t cache_size) {
    return py::bytes(wire::encode(native::OpenArguments{
        std::move(library), std::move(argument), std::move(directory), {std::move(cache_name), cache_size}}));
  });
  module.def("encode_batch_request", [](Indices indices, std::uint64_t seed) {
    return py::bytes(wire::encode(native::BatchRequest{seed, std::move(indices)}));
  });
  module.def("decode_batch_request",
             [](std::string_view task) { return wire::decode<native::BatchRequest>(task).indices; });
  module.def("decode_batch_fields", [](std::string_view structure, const py::list& leaves) {
    const auto contents = wire::decode<native::Contents>(structure);
    return py::make_tuple(by_name(contents, leaves), contents.dataset_size);
  });
  module.def("decode_failure",
             [](std::string_view structure) { return text(wire::decode<native::Failure>(structure).message); });
  module.def("serve_native_dataset", native::serve, py::call_guard<WithoutGil>());
}

}  // namespace spawnloader::python
