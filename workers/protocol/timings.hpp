// Declares the times that a worker reports with each batch.
#pragma once

#include <cstdint>
#include <tuple>

namespace spawnloader::workers {

/// The time that a worker spent on each activity. In a message the unit is nanoseconds.
struct Timings {
  std::uint64_t samples = 0;
  std::uint64_t collation = 0;  ///< Includes serializing the batch.
  std::uint64_t idle = 0;
  std::uint64_t slowest = 0;  ///< The time of the slowest sample.
  std::uint64_t slowest_position = 0;
  std::uint64_t finished = 0;  ///< When the batch was finished, by the steady clock, which all processes share.

  bool operator==(const Timings&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.samples, self.collation, self.idle, self.slowest, self.slowest_position, self.finished);
  }
};

}  // namespace spawnloader::workers
