#include "spawnloader/workers/forks.hpp"

namespace spawnloader::workers {

Forks forks() noexcept { return {}; }

}  // namespace spawnloader::workers
