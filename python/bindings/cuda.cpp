// Exposes cuda_ipc to Python.
#include <bit>

#include "bindings.hpp"
#include "cuda_ipc/device_block.hpp"
#include "cuda_ipc/uploader.hpp"

namespace spawnloader::python {
namespace {

using namespace cuda_ipc;
using Held = std::shared_ptr<Device>;

StreamHandle stream_at(std::uintptr_t address) { return std::bit_cast<StreamHandle>(address); }

}  // namespace

void bind_cuda(py::module_& module) {
  using Released = py::call_guard<WithoutGil>;
  const auto& error = py::register_local_exception<Error>(module, "CudaError", PyExc_RuntimeError);
  py::register_local_exception<OutOfMemory>(module, "CudaOutOfMemory", error);
  module.def("describe_driver", [] {
    const DriverInfo info = describe_driver();
    return py::make_tuple(info.version, info.devices);
  });

  py::class_<Device, Held>(module, "Device")
      .def(py::init<int>())
      .def(
          "copy",
          [](const Device& self, Address target, Address source, std::size_t size, std::uintptr_t stream) {
            self.copy(target, source, size, stream_at(stream));
          },
          Released())
      .def(
          "synchronize", [](const Device& self, std::uintptr_t stream) { self.synchronize(stream_at(stream)); },
          Released());

  py::class_<Event>(module, "Event")
      .def(py::init(
          [](const Held& device, std::uintptr_t stream) { return std::make_unique<Event>(device, stream_at(stream)); }))
      .def("has_passed", &Event::has_passed)
      .def("wait", &Event::wait, Released())
      .def("precede", [](const Event& self, std::uintptr_t stream) { self.precede(stream_at(stream)); });

  py::class_<DeviceBlock>(module, "DeviceBlock")
      .def(py::init([](const Held& device, std::uint8_t route, std::size_t size) {
        return std::make_unique<DeviceBlock>(device, static_cast<Route>(route), size);
      }))
      .def_static("open", [](const Held& device,
                             const std::string& ipc_name) { return std::make_unique<DeviceBlock>(device, ipc_name); })
      .def_property_readonly("ipc_name", &DeviceBlock::ipc_name)
      .def_property_readonly("address", &DeviceBlock::address)
      .def_property_readonly("size", &DeviceBlock::size);

  py::class_<Uploader>(module, "Uploader")
      .def(py::init([](const Held& device, std::uintptr_t stream) {
        return std::make_unique<Uploader>(device, stream_at(stream));
      }))
      .def(
          "copy",
          [](Uploader& self, Address target, std::uintptr_t source, std::size_t size, const HeldSegment& held) {
            self.copy(target, {std::bit_cast<const std::byte*>(source), size}, held.segment);
          },
          Released());
}

}  // namespace spawnloader::python
