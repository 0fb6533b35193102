#pragma once

#include <cstdint>

namespace spawnloader::shm {

/// What this process has asked of the kernel. It lets a test or a user see growth and leaks.
struct Usage {
  std::uint64_t objects_made = 0;  ///< Segments mapped and doorbells opened, ever.
  std::uint64_t segments = 0;      ///< Mapped now.
  std::uint64_t bytes = 0;         ///< Their total size.
};

Usage usage();

/// For tests, because neither Wine nor an overcommitting Linux ever refuses memory: after `skip` more segments, the
/// next `count` that this process creates or opens fail with the system's own out-of-memory error.
void inject_memory_failures(std::int64_t skip, std::int64_t count);

}  // namespace spawnloader::shm
