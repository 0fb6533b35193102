#pragma once

#include <string>

#include "shm/handle_windows.hpp"

namespace spawnloader::shm {

/// An unguessable ASCII name under Local\, which needs no privilege.
std::string random_name();

}  // namespace spawnloader::shm
