// Lists and loads DLLs through Win32.
#include "workers/os/dlls_windows.hpp"

#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>

#include <filesystem>

#include "shm/handle_windows.hpp"

namespace spawnloader::workers {

std::vector<std::wstring> loaded_dlls() {
  std::vector<HMODULE> modules;
  DWORD needed = 1024 * sizeof(HMODULE);
  while (needed > modules.size() * sizeof(HMODULE)) {
    modules.resize(needed / sizeof(HMODULE));
    // It can fail while another thread unloads a DLL.
    for (int tries = 1; !::K32EnumProcessModules(::GetCurrentProcess(), modules.data(),
                                                 static_cast<DWORD>(modules.size() * sizeof(HMODULE)), &needed);
         ++tries) {
      if (tries == 5) shm::throw_last_error("listing the loaded DLLs");
    }
  }
  modules.resize(needed / sizeof(HMODULE));
  constexpr DWORD longest = 32768;
  std::wstring buffer(longest, L'\0');
  std::vector<std::wstring> paths;
  for (HMODULE each : modules) {
    const DWORD size = ::GetModuleFileNameW(each, buffer.data(), longest);
    if (size != 0) paths.emplace_back(buffer, 0, size);
  }
  return paths;
}

void load_dll_first(const std::wstring& path) {
  if (::GetModuleHandleW(std::filesystem::path(path).filename().c_str()) != nullptr) return;
  // Its own imports are sought as Python seeks them, and then on the PATH.
  constexpr DWORD as_python = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  if (::LoadLibraryExW(path.c_str(), nullptr, as_python) == nullptr &&
      ::LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH) == nullptr) {
    shm::throw_last_error("LoadLibraryExW");
  }
}

}  // namespace spawnloader::workers
