// Reports no forks, because Windows has none.
#include "workers/os/forks.hpp"

namespace spawnloader::workers {

Forks forks() noexcept { return {}; }

}  // namespace spawnloader::workers
