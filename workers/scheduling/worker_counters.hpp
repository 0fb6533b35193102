// Declares the counts and times behind DataLoader.stats().
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "shm/doorbell.hpp"
#include "workers/protocol/status.hpp"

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
  /// Adds a wait of the trainer, given the awaited worker's phase before and after it.
  void add_wait(shm::Clock::time_point from, shm::Clock::time_point to, Phase before, CurrentPhase after);
  void delivered();
  void record(const Span& span);

  std::vector<Worker> workers;
  std::vector<Sample> slowest;  ///< The slowest samples in descending order, at most one from each batch.
  std::vector<Span> timeline;   ///< The latest spans, in no order.
  std::uint64_t recorded = 0;
  std::uint64_t deliveries = 0;
  shm::Clock::time_point began = shm::Clock::now();
  /// How long the trainer has waited in all, for a worker in each phase.
  std::array<shm::Clock::duration, static_cast<std::size_t>(Phase::count)> waited{};
  shm::Clock::duration waiting{};  ///< How long the trainer has waited since the last delivery.
};

}  // namespace spawnloader::workers
