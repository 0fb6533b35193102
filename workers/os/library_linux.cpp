// Loads shared libraries with dlopen.
#include <dlfcn.h>

#include "workers/os/library.hpp"

namespace spawnloader::workers {

std::string Library::load(const std::filesystem::path& path) {
  handle_ = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle_ != nullptr ? "" : ::dlerror();  // dlerror() names a missing library or symbol.
}

void Library::unload() noexcept { ::dlclose(handle_); }

void* Library::symbol(const char* name) const noexcept { return ::dlsym(handle_, name); }

}  // namespace spawnloader::workers
