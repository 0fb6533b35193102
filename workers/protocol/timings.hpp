#pragma once

#include <cstdint>
#include <tuple>

namespace spawnloader::workers {

/// Where a worker's time went. In a message it is in nanoseconds.
struct Timings {
  std::uint64_t samples = 0;
  std::uint64_t collation = 0;  ///< With serializing.
  std::uint64_t idle = 0;
  std::uint64_t slowest = 0;  ///< Of one sample.
  std::uint64_t slowest_position = 0;

  bool operator==(const Timings&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.samples, self.collation, self.idle, self.slowest, self.slowest_position);
  }
};

}  // namespace spawnloader::workers
