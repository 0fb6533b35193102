// Redirects the two calls by which Win32 opens files. Removing and renaming open the file first, with DELETE access.
#include <windows.h>
// winternl.h needs windows.h first.
#include <winternl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <string_view>

#include "workers/os/write_guard.hpp"

namespace spawnloader::workers {
namespace {

constexpr auto access_denied = static_cast<NTSTATUS>(0xC0000022);
constexpr ACCESS_MASK changing_access = GENERIC_WRITE | GENERIC_ALL | FILE_WRITE_DATA | FILE_APPEND_DATA | DELETE;

bool is_device(std::wstring_view path) {
  constexpr std::array devices{LR"(\Device\)", LR"(\??\pipe\)", LR"(\??\NUL)", LR"(\??\CON)"};
  // An anonymous pipe is opened relative to its other end, with an empty name.
  return path.empty() || std::ranges::any_of(devices, [&](std::wstring_view device) {
           const std::wstring_view start = path.substr(0, device.size());
           return ::CompareStringOrdinal(start.data(), static_cast<int>(start.size()), device.data(),
                                         static_cast<int>(device.size()), TRUE) == CSTR_EQUAL;
         });
}

bool refuses(const OBJECT_ATTRIBUTES* object, ACCESS_MASK access, ULONG disposition, ULONG options) {
  if (!write_guard::is_on() || object == nullptr || object->ObjectName == nullptr) return false;
  if ((access & changing_access) == 0 && disposition == FILE_OPEN) return false;
  std::wstring path(object->ObjectName->Buffer, object->ObjectName->Length / sizeof(wchar_t));
  if (is_device(path)) return false;
  if (path.starts_with(LR"(\??\)")) path[1] = L'\\';  // This is Win32's way to write the same path.
  return !write_guard::permits(path, disposition == FILE_CREATE && (options & FILE_DIRECTORY_FILE) == 0);
}

template <class Function>
Function* from_ntdll(const char* name) {
  return std::bit_cast<Function*>(::GetProcAddress(::GetModuleHandleW(L"ntdll.dll"), name));
}

NTSTATUS NTAPI create_file(PHANDLE file, ACCESS_MASK access, POBJECT_ATTRIBUTES object, PIO_STATUS_BLOCK status,
                           PLARGE_INTEGER size, ULONG attributes, ULONG sharing, ULONG disposition, ULONG options,
                           PVOID extra, ULONG extra_size) {
  static auto* const original = from_ntdll<decltype(create_file)>("NtCreateFile");
  if (refuses(object, access, disposition, options)) return access_denied;
  return original(file, access, object, status, size, attributes, sharing, disposition, options, extra, extra_size);
}

NTSTATUS NTAPI open_file(PHANDLE file, ACCESS_MASK access, POBJECT_ATTRIBUTES object, PIO_STATUS_BLOCK status,
                         ULONG sharing, ULONG options) {
  static auto* const original = from_ntdll<decltype(open_file)>("NtOpenFile");
  if (refuses(object, access, FILE_OPEN, options)) return access_denied;
  return original(file, access, object, status, sharing, options);
}

void redirect(IMAGE_THUNK_DATA& slot, ULONGLONG hook) {
  DWORD before = 0;
  if (!::VirtualProtect(&slot, sizeof slot, PAGE_READWRITE, &before)) return;
  slot.u1.Function = hook;
  ::VirtualProtect(&slot, sizeof slot, before, &before);
}

void hook_module(const wchar_t* name) {
  const auto base = std::bit_cast<ULONGLONG>(::GetModuleHandleW(name));
  const auto header_offset = static_cast<ULONGLONG>(std::bit_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto* header = std::bit_cast<const IMAGE_NT_HEADERS*>(base + header_offset);
  const DWORD imports = header->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  const auto creates = std::bit_cast<ULONGLONG>(from_ntdll<decltype(create_file)>("NtCreateFile"));
  const auto opens = std::bit_cast<ULONGLONG>(from_ntdll<decltype(open_file)>("NtOpenFile"));
  for (const auto* library = std::bit_cast<const IMAGE_IMPORT_DESCRIPTOR*>(base + imports); library->Name != 0;
       ++library) {
    for (auto* slot = std::bit_cast<IMAGE_THUNK_DATA*>(base + library->FirstThunk); slot->u1.Function != 0; ++slot) {
      if (slot->u1.Function == creates) redirect(*slot, std::bit_cast<ULONGLONG>(&create_file));
      if (slot->u1.Function == opens) redirect(*slot, std::bit_cast<ULONGLONG>(&open_file));
    }
  }
}

}  // namespace

// Every C runtime opens files through these two libraries, so the others need no hooks.
void write_guard::install_hooks() {
  [[maybe_unused]] static const bool installed = [] {
    hook_module(L"kernelbase.dll");
    hook_module(L"kernel32.dll");
    return true;
  }();
}

}  // namespace spawnloader::workers
