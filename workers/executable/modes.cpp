// Runs the modes of spawnloader-host that need no Python.
#include "workers/executable/modes.hpp"

#include <cstdio>

#include "workers/native/native_dataset.hpp"
#include "workers/os/host_setup.hpp"

namespace spawnloader::host {

int run(const std::vector<std::string>& words) noexcept try {
  if (words.size() == 4 && words[0] == "native") {
    workers::become_host(std::stoll(words[2]), std::stoll(words[3]));
    workers::native::serve(words[1]);
  } else if (words.size() == 2 && words[0] == "check") {
    const workers::Library library(workers::from_utf8(words[1]));
  } else {
    throw std::invalid_argument("spawnloader-host runs a DataLoader's workers. spawnloader starts it itself.");
  }
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return workers::exit_cannot_serve;
}

}  // namespace spawnloader::host
