// Lists and loads the DLLs of this process.
#pragma once

#include <string>
#include <vector>

namespace spawnloader::workers {

/// Returns the full paths, in the order in which they were loaded.
std::vector<std::wstring> loaded_dlls();
/// Loads a DLL for as long as the process lasts, unless one of the same name is loaded. Throws std::system_error.
void load_dll_first(const std::wstring& path);

}  // namespace spawnloader::workers
