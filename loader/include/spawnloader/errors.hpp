// Declares the exceptions that a Loader throws. This header is installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace spawnloader {

/// The base of everything that a Loader throws, apart from std::invalid_argument and std::out_of_range for misuse.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::vector<std::int64_t> batch = {})
      : std::runtime_error(message), indices(std::move(batch)) {}

  std::vector<std::int64_t> indices;  ///< The indices of the batch that was being made, if any.
};

/// The library or the host could not be loaded, or the dataset's constructor threw.
class LoadError : public Error {
 public:
  using Error::Error;
};

/// The dataset threw for one sample. Only its batch is lost.
class DatasetError : public Error {
 public:
  using Error::Error;

  std::int64_t index = 0;
};

/// A worker's process ended, which ends the epoch. The next epoch has new workers.
class WorkerDied : public Error {
 public:
  using Error::Error;

  std::size_t worker_id = 0;
  std::int64_t pid = 0;
  std::int64_t exit_code = 0;  ///< On Linux, a negative code is the signal that killed the worker.
};

/// No batch came in time. Loader::next() may be called again.
class Timeout : public Error {
 public:
  using Error::Error;
};

/// There is no driver, no such device, or no memory on it.
class CudaError : public Error {
 public:
  using Error::Error;
};

}  // namespace spawnloader
