// Makes the path of a handle as hard to get as on Windows: on a RAM disk, or while another thread waits on the handle.
#include <atomic>

#include "imports.hpp"
#include "windows_double.hpp"

namespace windows_double {
namespace {

constinit std::atomic<bool> letters_are_hidden{false};
constinit std::atomic<HANDLE> busy_handle{nullptr};

DWORD WINAPI final_path(HANDLE, wchar_t*, DWORD, DWORD);
const auto real_final_path = redirect("GetFinalPathNameByHandleW", final_path);

DWORD WINAPI final_path(HANDLE file, wchar_t* path, DWORD size, DWORD form) {
  if (!rule(file != busy_handle, "a handle's name is not asked for while a call waits on it", ERROR_BUSY)) return 0;
  if (!letters_are_hidden || (form & VOLUME_NAME_NT) != 0) return real_final_path(file, path, size, form);
  ::SetLastError(ERROR_UNRECOGNIZED_VOLUME);
  return 0;
}

}  // namespace

void hide_drive_letters(bool hide) { letters_are_hidden = hide; }

void mark_busy(void* handle) { busy_handle = handle; }

}  // namespace windows_double
