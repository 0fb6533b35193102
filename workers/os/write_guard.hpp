// Declares a guard that makes this process's attempts to change files fail, whichever library makes them.
#pragma once

#include <cstddef>
#include <filesystem>

namespace spawnloader::workers {

/// While the guard is on, opening a file for writing, and removing or renaming one, fails with "access denied".
/// Devices and lock files are exempt. So is a call that can only create a new file or folder, and from then on what it
/// created, with everything inside.
///
/// It redirects the import tables of this process, so it prevents accidents and is no security boundary. Turn it on
/// again after loading a library. Throws std::system_error if the system refuses a redirection; those that succeeded
/// apply until the guard is turned off.
void guard_writes(bool on);
/// Returns how many writes the guard has refused so far.
std::size_t refused_writes() noexcept;
void reset_refused_writes() noexcept;
/// Returns whether the path was created under the guard, or lies in a folder that was.
bool was_created_under_guard(const std::filesystem::path& path);

namespace write_guard {

bool is_on() noexcept;
/// Returns whether the path may be changed, and counts a refusal.
bool permits(const std::filesystem::path& path);
/// Call this after a call that fails on an existing name has succeeded.
void note_created(const std::filesystem::path& path);

// Each system has its own body for these.

/// Redirects the file functions to hooks that use the functions above.
void install_hooks();
/// Returns the same result for every way to write one path. A link in the last part is not followed.
std::filesystem::path comparable(const std::filesystem::path& path);

}  // namespace write_guard
}  // namespace spawnloader::workers
