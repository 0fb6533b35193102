// Describes the command line of spawnloader-host.
#pragma once

#include <string>
#include <vector>

// spawnloader-host python LIBRARY EXECUTABLE ARGUMENTS... CHANNEL TRAINER CRASH_PIPE
//   Runs the Python in LIBRARY as if it had been started as EXECUTABLE with all the arguments after that.
// spawnloader-host native CHANNEL TRAINER CRASH_PIPE
//   Serves a dataset in a shared library.
// spawnloader-host check LIBRARY
//   Prints why the library does not load.
namespace spawnloader::host {

inline constexpr int library_argument = 2;
inline constexpr int executable_argument = 3;
inline constexpr int min_python_arguments = 7;

/// Runs any mode except "python" and returns the exit code. The words are UTF-8, and the first is the mode.
int run(const std::vector<std::string>& words) noexcept;

}  // namespace spawnloader::host
