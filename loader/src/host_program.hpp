#pragma once

#include <filesystem>

namespace spawnloader {

/// Looks where Options::host says. Throws LoadError.
std::filesystem::path find_host(const std::filesystem::path& chosen, const char* installed);

/// The full path. If there is no such file, it tries the system's extension, and then beside this program.
std::filesystem::path find_library(const std::filesystem::path& given);

}  // namespace spawnloader
