// Implements the fake driver's shareable handles on Windows.
#include <windows.h>
// winternl.h needs windows.h first.
#include <winternl.h>

#include <array>

#include "double.hpp"

namespace cuda_double {

const CUmemAllocationHandleType own_handle_type = CU_MEM_HANDLE_TYPE_WIN32;

std::string flags() {
  std::array<char, 256> text{};
  ::GetEnvironmentVariableA("CUDA_DOUBLE", text.data(), sizeof text);
  return text.data();
}

std::int64_t process_id() { return ::GetCurrentProcessId(); }

bool is_right_metadata(const void* metadata) {
  const auto* attributes = static_cast<const OBJECT_ATTRIBUTES*>(metadata);
  return attributes != nullptr && attributes->Length == sizeof *attributes &&
         attributes->SecurityDescriptor != nullptr && ::IsValidSecurityDescriptor(attributes->SecurityDescriptor);
}

void export_text(const std::string& text, void* handle) {
  HANDLE section = ::CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0, 4096, nullptr);
  void* const view = ::MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0);
  if (view == nullptr) throw Failure{CUDA_ERROR_OPERATING_SYSTEM};
  text.copy(static_cast<char*>(view), text.size());
  ::UnmapViewOfFile(view);
  *static_cast<HANDLE*>(handle) = section;
}

std::string import_text(void* handle) {
  const void* const view = ::MapViewOfFile(handle, FILE_MAP_READ, 0, 0, 0);
  rule(view != nullptr, "the handle is one of this process");
  std::string text = static_cast<const char*>(view);
  ::UnmapViewOfFile(view);
  return text;
}

}  // namespace cuda_double
