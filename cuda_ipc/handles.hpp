#pragma once

#include <cuda.h>

#include <memory>
#include <string>

// What differs between systems: the driver's file, and the handles of device memory.
namespace spawnloader::cuda_ipc {

/// Null if the driver lacks it. Throws Error if there is no driver. SPAWNLOADER_CUDA_DRIVER may give its path.
void* driver_symbol(const char* name);

/// Asks for memory that this user's other processes can open.
void make_shareable(CUmemAllocationProp& properties);

/// The attribute that says whether a device has such memory.
CUdevice_attribute shareable_attribute() noexcept;

/// Lets other processes fetch the memory's handle, for as long as it lives.
class ExportedHandle {
 public:
  explicit ExportedHandle(CUmemGenericAllocationHandle memory);
  ExportedHandle(ExportedHandle&&) = delete;
  ~ExportedHandle();

  /// It has no spaces.
  const std::string& name() const noexcept { return name_; }

 private:
  struct Body;
  std::unique_ptr<Body> body_;
  std::string name_;
};

CUmemGenericAllocationHandle import_handle(const std::string& name);

}  // namespace spawnloader::cuda_ipc
