// A user's program, built with a user's settings: windows.h comes first with all its macros, narrow strings are in a
// legacy code page, and the library is installed under a name that is not ASCII. It exits with 0 if the name survives.
#ifdef _WIN32
#include <windows.h>
#endif

// The standard headers come first because GCC's remove the macros min and max, which Microsoft's leave defined.
#include <array>
#include <chrono>
#include <filesystem>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#ifndef max
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define min(a, b) (((a) < (b)) ? (a) : (b))
#endif

#undef SPAWNLOADER_HOST_PROGRAM
#define SPAWNLOADER_HOST_PROGRAM "/Users/Jos\u00e9/spawnloader-host"

#include "spawnloader/dataset.hpp"
#include "spawnloader/image_folder.hpp"
#include "spawnloader/loader.hpp"

int main() try {
  const spawnloader::Loader loader("obedient");
  return 1;
} catch (const std::exception& error) {
  return std::string_view(error.what()).find("Jos\xC3\xA9") != std::string_view::npos ? 0 : 2;
}
