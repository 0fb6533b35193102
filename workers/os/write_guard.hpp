// Declares a guard that makes this process's attempts to change files fail, whichever library makes them.
#pragma once

#include <cstddef>
#include <filesystem>

namespace spawnloader::workers {

/// While the guard is on, opening a file for writing, and removing or renaming one, fails with "access denied".
/// Devices, lock files and files that were created exclusively under the guard are exempt.
///
/// It redirects the import tables of this process, so it prevents accidents and is no security boundary. Turn it on
/// again after loading a library.
void guard_writes(bool on);
/// Returns how many writes the guard has refused so far.
std::size_t refused_writes() noexcept;

namespace write_guard {

/// Redirects the file functions to hooks that ask permits(). Each system has its own body.
void install_hooks();
bool is_on() noexcept;
/// `is_exclusive` means that the call creates a file, and fails if there is one already.
bool permits(const std::filesystem::path& path, bool is_exclusive);

}  // namespace write_guard
}  // namespace spawnloader::workers
