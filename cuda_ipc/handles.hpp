// Declares the CUDA operations that differ between systems: loading the driver, and passing memory handles.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>

namespace spawnloader::cuda_ipc {

/// Returns a function of the driver, or null if it has none of that name. Throws Error if there is no driver. The
/// variable SPAWNLOADER_CUDA_DRIVER may give the driver's path.
void* driver_symbol(const char* name);

/// Sets the properties for memory that this user's other processes can open.
void make_shareable(CUmemAllocationProp& properties);

/// Returns the device attribute that says whether shareable memory is supported.
CUdevice_attribute shareable_attribute() noexcept;

/// Lets other processes import the memory, for as long as this object exists.
class ExportedHandle {
 public:
  explicit ExportedHandle(CUmemGenericAllocationHandle memory);
  ExportedHandle(ExportedHandle&&) = delete;
  ~ExportedHandle();

  /// Returns the name to pass to import_handle(). It contains no spaces.
  const std::string& name() const noexcept { return name_; }

 private:
  struct Body;
  std::unique_ptr<Body> body_;
  std::string name_;
};

CUmemGenericAllocationHandle import_handle(const std::string& name);

}  // namespace spawnloader::cuda_ipc
