#pragma once

#include <cstdio>

#include "spawnloader/workers/lifeline.hpp"

// spawnloader-host python LIBRARY EXECUTABLE ARGUMENTS... CHANNEL TRAINER CRASH_PIPE
//
// Runs the Python in LIBRARY as if it had been started as EXECUTABLE with all the arguments after that.
namespace spawnloader::host {

inline constexpr int library_argument = 2;
inline constexpr int executable_argument = 3;
inline constexpr int fewest_arguments = 7;

inline int usage() {
  static_cast<void>(
      std::fputs("spawnloader-host runs a DataLoader's workers. spawnloader starts it itself.\n", stderr));
  return workers::exit_cannot_serve;
}

}  // namespace spawnloader::host
