// Declares device memory that two processes can share.
#pragma once

#include <memory>
#include <string>

#include "cuda_ipc/device.hpp"

namespace spawnloader::cuda_ipc {

/// The ways to share device memory with another process, best first.
enum class Route : std::uint8_t {
  virtual_memory,  ///< The virtual memory API, with an NT handle or a file descriptor.
  legacy,          ///< The older cuIpcGetMemHandle API.
  staging          ///< No device memory is shared. The block is a segment in CPU memory.
};

/// Memory that two processes copy to and from with Device::copy.
///
/// It is exported while still empty, because Windows is reported to lose a block's contents at its first export. The
/// block that was created must outlive those that were opened from it. Its destructor waits for all work on the
/// device. Failures are Error or std::system_error.
class DeviceBlock {
 public:
  DeviceBlock(SharedDevice device, Route route, std::size_t size);
  /// Opens a block that another process created on the same device.
  DeviceBlock(SharedDevice device, const std::string& ipc_name);
  DeviceBlock(DeviceBlock&&) = delete;
  ~DeviceBlock();

  /// Returns the text by which another process opens the block. No other block ever has the same.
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
