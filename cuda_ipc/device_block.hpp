#pragma once

#include <memory>
#include <string>

#include "cuda_ipc/device.hpp"

namespace spawnloader::cuda_ipc {

/// How device memory gets to another process, best first.
enum class Route : std::uint8_t {
  virtual_memory,  ///< An NT handle or a descriptor.
  legacy,          ///< cuIpcGetMemHandle.
  staging          ///< Not at all: the block is shared host memory.
};

/// Memory that two processes copy to and from with Device::copy.
///
/// It is exported while still empty, because Windows is reported to lose a block's contents at its first export. The
/// block that was created must outlive those that were opened from it. Failures are Error or std::system_error.
class DeviceBlock {
 public:
  DeviceBlock(SharedDevice device, Route route, std::size_t size);
  /// In another process, on the same device.
  DeviceBlock(SharedDevice device, const std::string& ipc_name);
  DeviceBlock(DeviceBlock&&) = delete;
  ~DeviceBlock();

  /// Plain text, which no other block ever has.
  const std::string& ipc_name() const noexcept { return ipc_name_; }
  Address address() const noexcept { return address_; }
  std::size_t size() const noexcept { return size_; }

 private:
  struct Body;

  std::unique_ptr<Body> body_;
  std::size_t size_ = 0;
  Address address_ = 0;
  std::string ipc_name_;
};

}  // namespace spawnloader::cuda_ipc
