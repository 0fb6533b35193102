// Reports how much shared memory this process uses, and lets tests make allocations fail.
#pragma once

#include <cstdint>

namespace spawnloader::shm {

/// Counts the kernel objects of this process, so that a test or a user can see growth and leaks.
struct Usage {
  std::uint64_t objects_made = 0;  ///< The number of segments and doorbells ever opened.
  std::uint64_t segments = 0;      ///< The number of segments that are mapped now.
  std::uint64_t bytes = 0;         ///< The total size of those segments.
};

Usage usage();

/// Makes segments fail with the system's out-of-memory error: `skip` more succeed, and then `count` fail. Tests need
/// this because neither Wine nor an overcommitting Linux ever refuses memory.
void inject_memory_failures(std::int64_t skip, std::int64_t count);

}  // namespace spawnloader::shm
