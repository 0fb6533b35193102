// Searches for spawnloader-host and for a dataset's library.
#include "host_program.hpp"

#include <vector>

#include "spawnloader/errors.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path host_in_environment() {
  constexpr std::string_view start = "SPAWNLOADER_HOST=";
  for (const std::string& variable : workers::own_environment()) {
    if (variable.starts_with(start)) return workers::from_utf8(variable.substr(start.size()));
  }
  return {};
}

}  // namespace

fs::path find_host(const fs::path& chosen, const char* installed) {
  std::vector<fs::path> places{chosen.empty() ? host_in_environment() : chosen};
  if (places[0].empty()) {
    const fs::path folder = workers::own_program().parent_path();
    const char* const name = "spawnloader-host" SPAWNLOADER_PROGRAM_SUFFIX;
    places = {folder / name, folder.parent_path() / "bin" / name, workers::from_utf8(installed)};
  }
  std::string tried;
  for (const fs::path& place : places) {
    if (is_file(place)) return fs::absolute(place);
    tried += " " + workers::to_utf8(place);
  }
  throw LoadError("spawnloader-host is missing: copy it beside this program. It is not at" + tried);
}

fs::path find_library(const fs::path& given) {
  if (given.empty()) throw std::invalid_argument("a loader needs the path of a dataset's library");
  for (const fs::path& place : {given, workers::own_program().parent_path() / given}) {
    for (const char* const suffix : {"", SPAWNLOADER_LIBRARY_SUFFIX}) {
      if (const fs::path path = fs::path(place) += suffix; is_file(path)) return fs::absolute(path);
    }
  }
  return fs::absolute(given);
}

}  // namespace spawnloader
