// Makes the Python that is about to start hash strings as the trainer does, although no PYTHONHASHSEED gives that.
#pragma once

#include <functional>

namespace spawnloader::host {

/// Does nothing unless the environment holds the trainer's secret. `find` gives the address of a name in Python's
/// library.
void adopt_hash_secret(const std::function<void*(const char*)>& find);

}  // namespace spawnloader::host
