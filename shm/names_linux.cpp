// Builds and opens the /proc names of shared objects.
#include "shm/names_linux.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace spawnloader::shm {
namespace {

std::string identity(const Handle& object) {
  struct stat status{};
  if (::fstat(object.get(), &status) != 0) throw_last_error("fstat of a shared object");
  return std::to_string(status.st_dev) + "." + std::to_string(status.st_ino);
}

}  // namespace

std::string name_of(const Handle& object) {
  return "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(object.get()) + "#" + identity(object);
}

Handle open_by_name(const std::string& name, int flags) {
  const std::size_t mark = name.find('#');
  // The creator may have closed the descriptor and reused its number. O_PATH lets us check which file it is now without
  // opening that file.
  const Handle found(::open(name.substr(0, mark).c_str(), O_PATH | O_CLOEXEC));
  if (!found) throw_last_error("finding another process's shared object in /proc");
  if (mark == std::string::npos || identity(found) != name.substr(mark + 1)) {
    throw std::system_error(ENOENT, std::generic_category(), "the shared object " + name + " is gone");
  }
  Handle object(::open(("/proc/self/fd/" + std::to_string(found.get())).c_str(), flags | O_CLOEXEC));
  if (!object) throw_last_error("opening another process's shared object");
  return object;
}

}  // namespace spawnloader::shm
