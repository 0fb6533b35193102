// The entry point of spawnloader-host on Linux. It loads the trainer's Python library, or runs another mode.
#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "workers/executable/hash_secret.hpp"
#include "workers/executable/modes.hpp"
#include "workers/os/host_setup.hpp"

int main(int argc, char** argv) {
  using namespace spawnloader;
  if (argc < host::min_python_arguments || std::string_view(argv[1]) != "python") {
    return host::run({argv + 1, argv + argc});
  }
  workers::become_host(std::strtoll(argv[argc - 2], nullptr, 10), std::strtoll(argv[argc - 1], nullptr, 10));

  // RTLD_GLOBAL is needed because extension modules expect to find Python's symbols in the process.
  void* library = ::dlopen(argv[host::library_argument], RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, "Py_BytesMain") : nullptr;
  if (entry == nullptr) return workers::exit_cannot_serve;
  host::adopt_hash_secret([&](const char* name) { return ::dlsym(library, name); });
  return reinterpret_cast<int (*)(int, char**)>(entry)(argc - host::executable_argument,
                                                       argv + host::executable_argument);
}
