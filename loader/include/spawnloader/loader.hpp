#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "spawnloader/batch.hpp"
#include "spawnloader/errors.hpp"

// The CMake target defines it.
#ifndef SPAWNLOADER_HOST_PROGRAM
#define SPAWNLOADER_HOST_PROGRAM ""
#endif

namespace spawnloader {

/// Gives an epoch's indices in order. They may repeat, and need not cover the dataset.
using Sampler = std::function<std::vector<std::int64_t>(std::int64_t dataset_size, std::uint64_t epoch)>;

struct Options {
  std::string argument;  ///< For the dataset's constructor, in UTF-8.
  std::size_t batch_size = 1;
  std::size_t workers = 4;  ///< With none, the dataset runs in this process.
  bool shuffle = false;
  std::uint64_t seed = 0;  ///< With the epoch, it decides the order and each sample's seed, alike on every system.
  bool drop_last = false;
  /// This process takes every world_size-th index. The order is padded from its start, or with drop_last cut short,
  /// so that all ranks get as many.
  std::size_t rank = 0;
  std::size_t world_size = 1;
  Sampler sampler;                       ///< In place of shuffle. Its order is sharded too.
  std::size_t prefetch = 2;              ///< Batches in flight for each worker.
  std::chrono::milliseconds timeout{0};  ///< For each batch, and for opening the dataset. Zero is none.
  std::size_t max_shared_bytes = std::numeric_limits<std::size_t>::max();
  /// Batches come on this device, and are ready for any stream.
  std::optional<int> cuda_device;
  /// The cudaStream_t that reads them. A dropped batch is overwritten only after what had been queued there.
  void* cuda_stream = nullptr;
  /// Otherwise spawnloader-host is sought by SPAWNLOADER_HOST, beside this program, in ../bin, and where CMake found
  /// it.
  std::filesystem::path host;
};

/// Loads batches from a dataset's shared library in worker processes. For one thread at a time.
///
///   for (Batch batch : loader) ...   // each loop is the next epoch
class Loader {
 public:
  class Iterator;

  /// Starts the workers, and waits until one has opened the dataset. A name without an extension gets the system's.
  explicit Loader(const std::filesystem::path& library, Options options = {})
      : Loader(library, std::move(options), SPAWNLOADER_HOST_PROGRAM) {}
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  std::int64_t dataset_size() const noexcept;
  /// The number of batches in the next epoch.
  std::size_t size() const;
  /// The number of the next epoch.
  std::uint64_t epoch() const noexcept;
  void set_epoch(std::uint64_t epoch) noexcept;

  /// Starts the next epoch, and drops what is left of the last.
  void start();
  /// Nothing at the end of the epoch. Unlike a loop, it can go on after a DatasetError or a Timeout.
  std::optional<Batch> next();

  /// Calls start().
  Iterator begin();
  static std::default_sentinel_t end() noexcept { return {}; }

 private:
  struct Body;
  Loader(const std::filesystem::path& library, Options options, const char* installed_host);

  std::unique_ptr<Body> body_;
};

class Loader::Iterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(Loader& loader) : loader_(&loader), batch_(loader.next()) {}

  Batch&& operator*() const { return std::move(*batch_); }
  Iterator& operator++() {
    batch_.reset();  // First, so that its memory can serve the next.
    batch_ = loader_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !batch_; }

 private:
  Loader* loader_;
  mutable std::optional<Batch> batch_;
};

inline Loader::Iterator Loader::begin() {
  start();
  return Iterator(*this);
}

}  // namespace spawnloader
