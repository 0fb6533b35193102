// Names shared objects on Windows.
#pragma once

#include <string>

#include "shm/handle_windows.hpp"

namespace spawnloader::shm {

/// Returns an unguessable ASCII name in the session's Local namespace, which needs no privilege.
std::string random_name();

}  // namespace spawnloader::shm
