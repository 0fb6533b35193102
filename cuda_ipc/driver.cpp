// Loads the CUDA driver, and turns its error codes into messages.
#include "cuda_ipc/driver.hpp"

#include <bit>

#include "cuda_ipc/handles.hpp"

namespace spawnloader::cuda_ipc {
namespace {

constexpr int oldest_version = 11020;  // This is the first version with every function that is used here.

std::string explain(const Driver& functions, CUresult result, const char* attempt) {
  const char* name = nullptr;
  functions.cuGetErrorName(result, &name);
  std::string text = std::string("CUDA: ") + attempt + " failed with " + (name != nullptr ? name : "an error") + " (" +
                     std::to_string(result) + ")";
  if (result == CUDA_ERROR_NO_DEVICE) text += ": there is no GPU, or CUDA_VISIBLE_DEVICES hides it";
  if (result == CUDA_ERROR_NOT_SUPPORTED) text += ": this GPU or its driver does not support it";
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    text += ": out of device memory. Lower batch_size, prefetch_factor or num_workers";
  return text;
}

Driver load() {
  const std::string too_old = "the NVIDIA driver is too old: update it to one for CUDA 11.2 or later";
  Driver loaded;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = std::bit_cast<Function>(driver_symbol(name));
    if (function == nullptr) throw Error(too_old + " (it lacks " + name + ")");
  };
#define SPAWNLOADER_TEXT(name) #name
#define SPAWNLOADER_FIND(name) find(loaded.name, SPAWNLOADER_TEXT(name));
  SPAWNLOADER_DRIVER_FUNCTIONS(SPAWNLOADER_FIND)
  int version = 0;
  if (loaded.cuDriverGetVersion(&version) == CUDA_SUCCESS && version < oldest_version) throw Error(too_old);
  if (const CUresult result = loaded.cuInit(0); result != CUDA_SUCCESS) throw Error(explain(loaded, result, "cuInit"));
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load();
  return loaded;
}

void check(CUresult result, const char* attempt) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(explain(driver(), result, attempt));
  if (result != CUDA_SUCCESS) throw Error(explain(driver(), result, attempt));
}

DriverInfo describe_driver() {
  DriverInfo info{};
  check(driver().cuDriverGetVersion(&info.version), "cuDriverGetVersion");
  check(driver().cuDeviceGetCount(&info.devices), "cuDeviceGetCount");
  return info;
}

}  // namespace spawnloader::cuda_ipc
