// The entry point of spawnloader-host on Windows. It loads the trainer's Python DLL, or runs another mode.
#include <windows.h>

#include <bit>
#include <cwchar>
#include <string>

#include "workers/executable/hash_secret.hpp"
#include "workers/executable/modes.hpp"
#include "workers/os/host_setup.hpp"
#include "workers/os/library.hpp"

// NOLINTNEXTLINE(misc-use-internal-linkage): the entry point
int wmain(int argc, wchar_t** argv) {
  using namespace spawnloader;
  if (argc < host::min_python_arguments || std::wstring_view(argv[1]) != L"python") {
    std::vector<std::string> words;
    for (int word = 1; word < argc; ++word) words.push_back(workers::to_utf8(argv[word]));
    return host::run(words);
  }
  workers::become_host(std::wcstoll(argv[argc - 2], nullptr, 10), std::wcstoll(argv[argc - 1], nullptr, 10));

  // Under python.exe, extension modules find the DLLs beside it because that is the application's folder. This program
  // lives elsewhere, so Python's folder is added to the search path. The trainer puts it on the PATH for the legacy
  // search: SetDllDirectoryW would apply to child processes too, and would drop the working directory from the search.
  const std::wstring path = argv[host::library_argument];
  const std::wstring folder = path.substr(0, path.find_last_of(L"\\/"));
  ::AddDllDirectory(folder.c_str());
  HMODULE library = ::LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  const FARPROC entry = library != nullptr ? ::GetProcAddress(library, "Py_Main") : nullptr;
  if (entry == nullptr) return workers::exit_cannot_serve;
  host::adopt_hash_secret([&](const char* name) { return std::bit_cast<void*>(::GetProcAddress(library, name)); });
  return std::bit_cast<int (*)(int, wchar_t**)>(entry)(argc - host::executable_argument,
                                                       argv + host::executable_argument);
}
