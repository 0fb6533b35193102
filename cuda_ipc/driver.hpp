// Declares the table of CUDA driver functions, which are loaded at run time.
#pragma once

#include <cuda.h>

#include <string>

#include "cuda_ipc/device.hpp"

// cuda.h defines many of these names as macros for versioned names, which then apply both here and in each call.
// clang-format off
#define SPAWNLOADER_DRIVER_FUNCTIONS(EACH)                                                                       \
  EACH(cuInit) EACH(cuDriverGetVersion) EACH(cuGetErrorName)                                                     \
  EACH(cuDeviceGet) EACH(cuDeviceGetCount) EACH(cuDeviceGetAttribute)                                            \
  EACH(cuDevicePrimaryCtxRetain) EACH(cuDevicePrimaryCtxRelease) EACH(cuCtxPushCurrent) EACH(cuCtxPopCurrent)    \
  EACH(cuCtxSynchronize)                                                                                         \
  EACH(cuStreamCreate) EACH(cuStreamDestroy) EACH(cuStreamSynchronize) EACH(cuStreamWaitEvent)                   \
  EACH(cuEventCreate) EACH(cuEventDestroy) EACH(cuEventRecord) EACH(cuEventQuery) EACH(cuEventSynchronize)       \
  EACH(cuMemAlloc) EACH(cuMemFree) EACH(cuMemcpyAsync) EACH(cuMemHostRegister) EACH(cuMemHostUnregister)         \
  EACH(cuIpcGetMemHandle) EACH(cuIpcOpenMemHandle) EACH(cuIpcCloseMemHandle)                                     \
  EACH(cuMemGetAllocationGranularity) EACH(cuMemCreate) EACH(cuMemRelease)                                       \
  EACH(cuMemAddressReserve) EACH(cuMemAddressFree) EACH(cuMemMap) EACH(cuMemUnmap) EACH(cuMemSetAccess)          \
  EACH(cuMemExportToShareableHandle) EACH(cuMemImportFromShareableHandle)
// clang-format on

namespace spawnloader::cuda_ipc {

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define SPAWNLOADER_MEMBER(name) decltype(&::name) name = nullptr;
  SPAWNLOADER_DRIVER_FUNCTIONS(SPAWNLOADER_MEMBER)
#undef SPAWNLOADER_MEMBER
};

/// Returns the driver, and loads and initialises it at the first call that succeeds.
const Driver& driver();

void check(CUresult result, const char* attempt);

class Device::Current {
 public:
  explicit Current(const Device& device) noexcept
      : driver_(device.driver_), pushed_(driver_->cuCtxPushCurrent(device.context_) == CUDA_SUCCESS) {}
  Current(Current&&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (pushed_) driver_->cuCtxPopCurrent(&popped);
  }

  /// Throws if the context could not be made current, because a call would then go to whatever context the thread has.
  void require() const {
    if (!pushed_) throw Error("CUDA: cuCtxPushCurrent failed. A forked process cannot use its parent's context");
  }
  const Driver* operator->() const {
    require();
    return driver_;
  }
  explicit operator bool() const noexcept { return pushed_; }

  /// Returns the functions without throwing. Destructors use it after testing operator bool.
  const Driver& functions() const noexcept { return *driver_; }

 private:
  const Driver* driver_;
  bool pushed_;
};

}  // namespace spawnloader::cuda_ipc
