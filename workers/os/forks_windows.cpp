#include "workers/os/forks.hpp"

namespace spawnloader::workers {

Forks forks() noexcept { return {}; }

}  // namespace spawnloader::workers
