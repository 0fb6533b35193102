// Lets segments and doorbells update the counters that usage.hpp reports.
#pragma once

#include <cstddef>

namespace spawnloader::shm::counters {

void doorbell_opened() noexcept;
void segment_mapped(std::size_t size) noexcept;
void segment_unmapped(std::size_t size) noexcept;
bool take_injected_failure() noexcept;

}  // namespace spawnloader::shm::counters
