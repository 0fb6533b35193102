#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "shm/doorbell.hpp"
#include "workers/protocol/timings.hpp"

namespace spawnloader::workers {

/// Where the time of a crew's epoch has gone so far.
struct WorkerCounters {
  struct Worker {
    std::uint64_t batches = 0;
    Timings timings;
  };
  struct Sample {
    std::uint64_t nanoseconds;
    std::uint64_t position;
    std::string task;
  };

  explicit WorkerCounters(std::size_t size) : workers(size) {}
  void add(std::size_t worker, const Timings& timings, const std::string& task);
  void delivered();

  std::vector<Worker> workers;
  std::vector<Sample> slowest;  ///< Slowest first, and at most one of each batch.
  std::uint64_t deliveries = 0;
  shm::Clock::time_point began = shm::Clock::now();
  shm::Clock::time_point first = began;  ///< Of the deliveries.
  shm::Clock::time_point last = began;
  shm::Clock::duration waited{};   ///< By the trainer, between those two.
  shm::Clock::duration waiting{};  ///< Since the last.
};

}  // namespace spawnloader::workers
