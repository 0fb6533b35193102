// Finds the files that this process has open or mapped. On Linux, /proc answers the same questions.
#pragma once

#include <string>
#include <vector>

namespace spawnloader::workers {

/// Returns the full path, without short names or links, or an empty string if the handle is not that of a file.
std::wstring file_of_handle(void* handle);
/// Returns the same for the file that is mapped at this address.
std::wstring file_mapped_at(const void* address);
/// Returns the files that this process has open, without folders.
std::vector<std::wstring> open_files();
/// Returns whether any process has the file open at all, or else open for writing.
bool is_file_open(const std::wstring& path, bool for_writing);

}  // namespace spawnloader::workers
