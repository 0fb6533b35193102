// Asks Win32 for the paths of handles and mappings.
#include "workers/os/files_windows.hpp"

#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>

#include <array>
#include <bit>

#include "shm/handle_windows.hpp"

namespace spawnloader::workers {
namespace {

// Turns a path of the kernel's namespace, which has no drive letters, into one that Win32 can open.
std::wstring with_drive(const std::wstring& path) {
  if (path.empty()) return {};
  if (path.starts_with(LR"(\??\)")) return LR"(\\?\)" + path.substr(4);
  for (wchar_t letter = L'A'; letter <= L'Z'; ++letter) {
    const std::wstring drive{letter, L':'};
    std::array<wchar_t, 1024> targets{};
    if (::QueryDosDeviceW(drive.c_str(), targets.data(), targets.size()) == 0) continue;
    const std::wstring device = targets.data();
    if (path.starts_with(device + L'\\')) return drive + path.substr(device.size());
  }
  return LR"(\\?\GLOBALROOT)" + path;
}

std::wstring final_path(HANDLE file, DWORD volume_form) {
  std::wstring path(::GetFinalPathNameByHandleW(file, nullptr, 0, volume_form), L'\0');
  const DWORD size = ::GetFinalPathNameByHandleW(file, path.data(), static_cast<DWORD>(path.size()), volume_form);
  path.resize(size < path.size() ? size : 0);
  return path;
}

}  // namespace

std::wstring file_of_handle(void* handle) {
  // Asking a pipe for its name can block.
  if (::GetFileType(handle) != FILE_TYPE_DISK) return {};
  const std::wstring path = final_path(handle, VOLUME_NAME_DOS);
  // RAM disks and WinFsp mounts are unknown to the mount manager, which that call asks for the drive letter.
  return path.empty() ? with_drive(final_path(handle, VOLUME_NAME_NT)) : path;
}

std::wstring file_mapped_at(const void* address) {
  constexpr DWORD longest = 32768;
  std::wstring path(longest, L'\0');
  path.resize(::K32GetMappedFileNameW(::GetCurrentProcess(), std::bit_cast<void*>(address), path.data(), longest));
  return with_drive(path.substr(0, path.find(L'\0')));
}

std::vector<std::wstring> open_files() {
  // Handles are small multiples of four, and the lowest free one is used first.
  DWORD count = 0;
  ::GetProcessHandleCount(::GetCurrentProcess(), &count);
  std::vector<std::wstring> paths;
  for (std::uintptr_t value = 4; value < 8 * std::uintptr_t{count} + 8192; value += 4) {
    HANDLE handle = std::bit_cast<HANDLE>(value);
    if (::GetFileType(handle) != FILE_TYPE_DISK) continue;
    // Asking a handle for its name waits for other threads' calls on it, and one that watches a folder or waits for a
    // lock may never return. A new handle to the same file has no such calls.
    const shm::Handle own(::ReOpenFile(handle, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0));
    if (!own) continue;
    if (std::wstring path = file_of_handle(own.get()); !path.empty()) paths.push_back(path);
  }
  return paths;
}

bool is_file_open(const std::wstring& path, bool for_writing) {
  const DWORD sharing = for_writing ? FILE_SHARE_READ : 0;
  const shm::Handle file(::CreateFileW(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING, 0, nullptr));
  return !file && ::GetLastError() == ERROR_SHARING_VIOLATION;
}

}  // namespace spawnloader::workers
