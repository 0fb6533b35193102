// Implements the device, stream, event and memory wrappers with driver calls.
#include <algorithm>
#include <utility>

#include "cuda_ipc/driver.hpp"

namespace spawnloader::cuda_ipc {

Device::Device(int ordinal) : driver_(&driver()), ordinal_(ordinal) {
  if (const int count = describe_driver().devices; ordinal < 0 || ordinal >= count) {
    throw Error("there is no CUDA device " + std::to_string(ordinal) + ": this process sees " + std::to_string(count));
  }
  check(driver().cuDeviceGet(&handle_, ordinal), "cuDeviceGet");
  check(driver().cuDevicePrimaryCtxRetain(&context_, handle_), "cuDevicePrimaryCtxRetain");
}

Device::~Device() { driver_->cuDevicePrimaryCtxRelease(handle_); }

void Device::copy(Address target, Address source, std::size_t size, StreamHandle stream) const {
  if (size != 0) check(Current(*this)->cuMemcpyAsync(target, source, size, stream), "cuMemcpyAsync");
}

void Device::synchronize(StreamHandle stream) const {
  check(Current(*this)->cuStreamSynchronize(stream), "cuStreamSynchronize");
}

Event::Event(SharedDevice device, StreamHandle stream) : device_(std::move(device)) {
  const Device::Current cuda(*device_);
  check(cuda->cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  const CUresult result = cuda->cuEventRecord(event_, stream);
  if (result != CUDA_SUCCESS) cuda->cuEventDestroy(event_);
  check(result, "cuEventRecord");
}

Event::~Event() {
  if (const Device::Current current(*device_); current) current.functions().cuEventDestroy(event_);
}

bool Event::has_passed() const {
  const CUresult result = Device::Current(*device_)->cuEventQuery(event_);
  if (result != CUDA_ERROR_NOT_READY) check(result, "cuEventQuery");
  return result == CUDA_SUCCESS;
}

void Event::wait() const { check(Device::Current(*device_)->cuEventSynchronize(event_), "cuEventSynchronize"); }

void Event::precede(StreamHandle stream) const {
  check(Device::Current(*device_)->cuStreamWaitEvent(stream, event_, 0), "cuStreamWaitEvent");
}

Stream::Stream(SharedDevice device) : device_(std::move(device)) {
  check(Device::Current(*device_)->cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
}

Stream::~Stream() {
  if (const Device::Current current(*device_); current) current.functions().cuStreamDestroy(stream_);
}

DeviceMemory::DeviceMemory(SharedDevice device, std::size_t size) : device_(std::move(device)), size_(size) {
  CUdeviceptr address = 0;
  check(Device::Current(*device_)->cuMemAlloc(&address, std::max<std::size_t>(size, 1)), "cuMemAlloc");
  address_ = address;
}

DeviceMemory::~DeviceMemory() {
  const Device::Current current(*device_);
  if (!current) return;
  current.functions().cuCtxSynchronize();  // cuda.h says only that cuMemFree "may" wait.
  current.functions().cuMemFree(address_);
}

}  // namespace spawnloader::cuda_ipc
