// Patches this program's import table, and counts broken rules.
#include "imports.hpp"

#include <winternl.h>

#include <atomic>
#include <cstdio>
#include <string_view>

#include "windows_double.hpp"

namespace windows_double {
namespace {

constinit std::atomic<int> violations{0};

void* export_of(const wchar_t* library, const char* name) {
  return std::bit_cast<void*>(::GetProcAddress(::GetModuleHandleW(library), name));
}

}  // namespace

void* redirect(const char* name, void* replacement) {
  auto* const base = reinterpret_cast<char*>(::GetModuleHandleW(nullptr));
  const auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  for (const auto* library = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(base + table); library->Name != 0; ++library) {
    auto* slot = reinterpret_cast<void**>(base + library->FirstThunk);
    for (const auto* entry = reinterpret_cast<ULONGLONG*>(base + library->OriginalFirstThunk); *entry != 0;
         ++entry, ++slot) {
      if (IMAGE_SNAP_BY_ORDINAL(*entry) || std::string_view(base + *entry + sizeof(WORD)) != name) continue;
      DWORD protection = 0;
      ::VirtualProtect(static_cast<void*>(slot), sizeof *slot, PAGE_READWRITE, &protection);
      *slot = replacement;
      ::VirtualProtect(static_cast<void*>(slot), sizeof *slot, protection, &protection);
    }
  }
  return export_of(L"kernel32.dll", name);
}

bool rule(bool holds, const char* text, DWORD error) {
  if (holds) return true;
  ++violations;
  static_cast<void>(std::fprintf(stderr, "Windows double: broken rule: %s\n", text));
  ::SetLastError(error);
  return false;
}

bool has_rights(HANDLE handle, DWORD rights, const char* text) {
  if (handle == ::GetCurrentProcess() || handle == ::GetCurrentThread()) return true;
  const auto query = std::bit_cast<decltype(&::NtQueryObject)>(export_of(L"ntdll.dll", "NtQueryObject"));
  PUBLIC_OBJECT_BASIC_INFORMATION object{};
  return rule(query(handle, ObjectBasicInformation, &object, sizeof object, nullptr) >= 0, "the handle is open",
              ERROR_INVALID_HANDLE) &&
         rule((object.GrantedAccess & rights) == rights, text, ERROR_ACCESS_DENIED);
}

int take_violations() { return violations.exchange(0); }

}  // namespace windows_double
