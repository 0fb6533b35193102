// Finds the files that a Loader needs: spawnloader-host and the dataset's library.
#pragma once

#include <filesystem>

namespace spawnloader {

/// Searches the places that the comment on Options::host lists. Throws LoadError.
std::filesystem::path find_host(const std::filesystem::path& chosen, const char* installed);

/// Returns the library's full path. If there is no such file, it tries the system's extension, and then this program's
/// folder.
std::filesystem::path find_library(const std::filesystem::path& given);

}  // namespace spawnloader
