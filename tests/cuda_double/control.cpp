// Implements the fake driver's devices and contexts, and the functions by which tests control it.
#include <array>
#include <cstdio>
#include <utility>

#include "double.hpp"

namespace cuda_double {
namespace {

constexpr int device_count = 2;
thread_local std::array<CUcontext, 16> stack;
thread_local std::size_t depth = 0;

void require_device(CUdevice device) {
  rule(state().initialised, "cuInit comes first", CUDA_ERROR_NOT_INITIALIZED);
  rule(device >= 0 && device < device_count, "the device exists", CUDA_ERROR_INVALID_DEVICE);
}

}  // namespace

State& state() {
  static auto* const all = new State;
  return *all;
}

void rule(bool holds, const char* text, CUresult result) {
  if (holds) return;
  ++state().violations;
  static_cast<void>(std::fprintf(stderr, "CUDA double: broken rule: %s\n", text));
  throw Failure{result};
}

CUresult call(const char* name, const std::function<void()>& body, bool frees) {
  const std::scoped_lock lock(state().mutex);
  ++state().calls[name];
  const bool chosen = !frees && std::string_view(name).starts_with(state().failing);
  if (chosen && state().skip >= 0 && state().skip-- == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& refusal) {
    return refusal.result;
  } catch (const std::exception&) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
}

bool has_flag(const std::string& word) { return flags().find(word) != std::string::npos; }

int current_device() {
  rule(depth > 0 && stack.at(depth - 1)->references > 0, "a context is current", CUDA_ERROR_INVALID_CONTEXT);
  return stack.at(depth - 1)->ordinal;
}

}  // namespace cuda_double

using namespace cuda_double;

extern "C" {

/// Makes one call fail, after `skip` more calls whose names start with `name`. Returns whether the previous injected
/// failure was still pending.
int double_fail(const char* name, int skip) {
  const std::scoped_lock lock(state().mutex);
  state().failing = name;
  return std::exchange(state().skip, skip) >= 0 ? 1 : 0;
}

int double_calls(const char* name) {
  const std::scoped_lock lock(state().mutex);
  int count = 0;
  for (const auto& [called, times] : state().calls) count += called.starts_with(name) ? times : 0;
  return count;
}

/// Returns how many rules have been broken since the last call.
int double_take_violations() {
  const std::scoped_lock lock(state().mutex);
  return std::exchange(state().violations, 0);
}

/// Sets how much device memory is free from now on. A negative number means no limit.
int double_limit_memory(std::int64_t bytes) {
  const std::scoped_lock lock(state().mutex);
  state().free_bytes = bytes;
  return 0;
}

int double_play_process(int number) {
  const std::scoped_lock lock(state().mutex);
  state().process = static_cast<std::uint32_t>(number);
  return 0;
}

int double_is_registered(CUdeviceptr address) {
  const std::scoped_lock lock(state().mutex);
  return address < first_address && resolve(address, 1, 0) != nullptr ? 1 : 0;
}

/// Returns how many allocations, mappings and registrations have been made and not freed.
int double_live_memory() {
  const std::scoped_lock lock(state().mutex);
  return static_cast<int>(state().ranges.size() + state().handles.size() + state().registered.size());
}

/// Returns how many objects of any kind have been created and not freed.
int double_live() {
  const int memory = double_live_memory();
  const std::scoped_lock lock(state().mutex);
  return memory + static_cast<int>(state().streams.size()) + state().events;
}

CUresult CUDAAPI cuInit(unsigned int /*flags*/) {
  return call(__func__, [] {
    if (has_flag("no-device")) throw Failure{CUDA_ERROR_NO_DEVICE};
    state().initialised = true;
  });
}

CUresult CUDAAPI cuDriverGetVersion(int* version) {
  *version = has_flag("old") ? 10020 : (has_flag("cuda-11") ? 11020 : 12040);
  return CUDA_SUCCESS;
}

CUresult CUDAAPI cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OTHER";
  return CUDA_SUCCESS;
}

CUresult CUDAAPI cuDeviceGetCount(int* count) {
  return call(__func__, [&] {
    require_device(0);
    *count = device_count;
  });
}

CUresult CUDAAPI cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    require_device(ordinal);
    *device = ordinal;
  });
}

CUresult CUDAAPI cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&] {
    require_device(device);
    if (has_flag("cuda-11") && attribute >= CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED) {
      throw Failure{CUDA_ERROR_INVALID_VALUE};
    }
    const auto shareable = own_handle_type == CU_MEM_HANDLE_TYPE_WIN32
                               ? CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_WIN32_HANDLE_SUPPORTED
                               : CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
    const bool legacy = attribute == CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED && !has_flag("no-legacy");
    *value = legacy || (attribute == shareable && !has_flag("no-vmm")) ? 1 : 0;
  });
}

CUresult CUDAAPI cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&] {
    require_device(device);
    *context = &state().contexts[device];
    (*context)->ordinal = device;
    ++(*context)->references;
  });
}

CUresult CUDAAPI cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, [&] { rule(state().contexts[device].references-- > 0, "the context is retained"); }, true);
}

CUresult CUDAAPI cuCtxPushCurrent(CUcontext context) {
  return call(
      __func__,
      [&] {
        rule(context != nullptr && context->references > 0, "the context is retained", CUDA_ERROR_INVALID_CONTEXT);
        stack.at(depth++) = context;
      },
      true);
}

CUresult CUDAAPI cuCtxPopCurrent(CUcontext* context) {
  return call(
      __func__,
      [&] {
        rule(depth > 0, "a context was pushed", CUDA_ERROR_INVALID_CONTEXT);
        *context = stack.at(--depth);
      },
      true);
}
}
