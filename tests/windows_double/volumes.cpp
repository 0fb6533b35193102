// Makes the drives look like RAM disks, which the mount manager does not know.
#include <atomic>

#include "imports.hpp"
#include "windows_double.hpp"

namespace windows_double {
namespace {

constinit std::atomic<bool> letters_are_hidden{false};

DWORD WINAPI final_path(HANDLE, wchar_t*, DWORD, DWORD);
const auto real_final_path = redirect("GetFinalPathNameByHandleW", final_path);

DWORD WINAPI final_path(HANDLE file, wchar_t* path, DWORD size, DWORD form) {
  if (!letters_are_hidden || (form & VOLUME_NAME_NT) != 0) return real_final_path(file, path, size, form);
  ::SetLastError(ERROR_UNRECOGNIZED_VOLUME);
  return 0;
}

}  // namespace

void hide_drive_letters(bool hide) { letters_are_hidden = hide; }

}  // namespace windows_double
