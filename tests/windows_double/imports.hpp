// Redirects a function that this program imports from kernel32.dll.
#pragma once

#include <windows.h>

#include <bit>

namespace windows_double {

/// Makes this program's calls of the function go to `replacement`, and returns the real one.
void* redirect(const char* name, void* replacement);

template <class Function>
Function* redirect(const char* name, Function* replacement) {
  return std::bit_cast<Function*>(redirect(name, std::bit_cast<void*>(replacement)));
}

/// Returns `holds`. If it is false, it counts a violation and sets the thread's last error.
bool rule(bool holds, const char* text, DWORD error);
/// Checks that the handle is open, with all of these rights.
bool has_rights(HANDLE handle, DWORD rights, const char* text);

}  // namespace windows_double
