// Loads nvcuda.dll, and passes NT handles of device memory with DuplicateHandle.
#include "shm/handle_windows.hpp"
// winternl.h needs windows.h first.
#include <winternl.h>

#include <bit>

#include "cuda_ipc/driver.hpp"
#include "cuda_ipc/handles.hpp"

namespace spawnloader::cuda_ipc {

void* driver_symbol(const char* name) {
  // Unless a path is given, only the system folder is searched, where the driver's installer puts the DLL.
  std::wstring chosen(32768, L'\0');
  const bool is_chosen = ::GetEnvironmentVariableW(L"SPAWNLOADER_CUDA_DRIVER", chosen.data(), 32768) != 0;
  HMODULE library = is_chosen ? ::LoadLibraryW(chosen.c_str())
                              : ::LoadLibraryExW(L"nvcuda.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (library == nullptr) throw Error("there is no NVIDIA driver: nvcuda.dll could not be loaded");
  return std::bit_cast<void*>(::GetProcAddress(library, name));
}

void make_shareable(CUmemAllocationProp& properties) {
  static OBJECT_ATTRIBUTES attributes{.Length = sizeof(OBJECT_ATTRIBUTES),
                                      .SecurityDescriptor = shm::only_this_user()->lpSecurityDescriptor};
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_WIN32;
  properties.win32HandleMetaData = &attributes;
}

CUdevice_attribute shareable_attribute() noexcept { return CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_WIN32_HANDLE_SUPPORTED; }

struct ExportedHandle::Body {
  shm::Handle handle;
};

ExportedHandle::ExportedHandle(CUmemGenericAllocationHandle memory) : body_(std::make_unique<Body>()) {
  HANDLE handle = nullptr;
  check(driver().cuMemExportToShareableHandle(static_cast<void*>(&handle), memory, CU_MEM_HANDLE_TYPE_WIN32, 0),
        "cuMemExportToShareableHandle");
  body_->handle = shm::Handle(handle);
  name_ = std::to_string(::GetCurrentProcessId()) + ":" + std::to_string(std::bit_cast<std::uintptr_t>(handle));
}

ExportedHandle::~ExportedHandle() = default;

CUmemGenericAllocationHandle import_handle(const std::string& name) {
  const shm::Handle owner(::OpenProcess(PROCESS_DUP_HANDLE, FALSE, std::stoul(name)));
  auto* const theirs = std::bit_cast<HANDLE>(std::stoull(name.substr(name.find(':') + 1)));
  HANDLE copy = nullptr;
  if (!owner ||
      !::DuplicateHandle(owner.get(), theirs, ::GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS)) {
    shm::throw_last_error("DuplicateHandle of device memory");
  }
  const shm::Handle handle(copy);
  CUmemGenericAllocationHandle memory = 0;
  check(driver().cuMemImportFromShareableHandle(&memory, copy, CU_MEM_HANDLE_TYPE_WIN32),
        "cuMemImportFromShareableHandle");
  return memory;
}

}  // namespace spawnloader::cuda_ipc
