// Declares the counts and times behind DataLoader.stats().
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "shm/doorbell.hpp"
#include "workers/protocol/timings.hpp"

namespace spawnloader::workers {

/// The totals of a group's current epoch.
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

  /// One batch's making or delivery. Python reads an array of these as doubles, and the unit is seconds.
  struct Span {
    double worker;     ///< It is -1 for the trainer.
    double end;        ///< It is counted from `began`.
    double first;      ///< A worker's time in samples, or the trainer's wait.
    double collation;  ///< It is zero for the trainer.
  };

  explicit WorkerCounters(std::size_t size) : workers(size) {}
  void add(std::size_t worker, const Timings& timings, const std::string& task);
  void delivered();
  void record(const Span& span);

  std::vector<Worker> workers;
  std::vector<Sample> slowest;  ///< The slowest samples in descending order, at most one from each batch.
  std::vector<Span> timeline;   ///< The latest spans, in no order.
  std::uint64_t recorded = 0;
  std::uint64_t deliveries = 0;
  shm::Clock::time_point began = shm::Clock::now();
  shm::Clock::time_point first = began;  ///< The time of the first delivery.
  shm::Clock::time_point last = began;
  shm::Clock::duration waited{};   ///< How long the trainer waited between the first and last delivery.
  shm::Clock::duration waiting{};  ///< How long the trainer has waited since the last delivery.
};

}  // namespace spawnloader::workers
