// Gives a memfd or a pipe a name by which the same user can open it, through /proc, while its creator holds it.
#pragma once

#include <string>

#include "shm/handle_linux.hpp"

namespace spawnloader::shm {

std::string name_of(const Handle& object);
Handle open_by_name(const std::string& name, int flags);

}  // namespace spawnloader::shm
