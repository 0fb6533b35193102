// Declares the data loader for C++ programs, and its options. This header is installed.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>

#include "spawnloader/batch.hpp"
#include "spawnloader/errors.hpp"

// The CMake target defines this as the path of spawnloader-host.
#ifndef SPAWNLOADER_HOST_PROGRAM
#define SPAWNLOADER_HOST_PROGRAM ""
#endif

namespace spawnloader {

/// Gives an epoch's indices in order. They may repeat, and need not cover the dataset.
using Sampler = std::function<std::vector<std::int64_t>(std::int64_t dataset_size, std::uint64_t epoch)>;

struct Options {
  std::string argument;  ///< It is passed to the dataset's constructor, in UTF-8.
  std::size_t batch_size = 1;
  std::size_t workers = 4;  ///< With zero, the dataset runs in this process.
  bool shuffle = false;
  /// The seed and the epoch decide the order and each sample's seed, in the same way on every system.
  std::uint64_t seed = 0;
  bool drop_last = false;
  /// This process takes every world_size-th index. So that all ranks get the same number, the order is padded with its
  /// first indices or, with drop_last, cut short.
  std::size_t rank = 0;
  std::size_t world_size = 1;
  Sampler sampler;           ///< It replaces shuffle. Its order is also divided among the ranks.
  std::size_t prefetch = 2;  ///< The number of batches in flight for each worker.
  /// It applies to each batch and to opening the dataset. Zero means no timeout.
  std::chrono::milliseconds timeout{0};
  std::size_t max_shared_bytes = SIZE_MAX;
  /// If set, batches arrive on this device, ready for any stream.
  std::optional<int> cuda_device;
  /// The cudaStream_t that reads the batches. A dropped batch is overwritten only after the work that was queued on it.
  /// It must exist for as long as the loader does.
  void* cuda_stream = nullptr;
  /// The path of spawnloader-host. If it is empty, the loader tries the variable SPAWNLOADER_HOST, this program's
  /// folder, ../bin, and the place where CMake found it.
  std::filesystem::path host;
  /// The most memory that the cache of an `ImageFolder`'s decoded images may take. Zero turns it off. The default is a
  /// quarter of the free memory, divided among the ranks.
  std::optional<std::uint64_t> cache_bytes;
};

/// Loads batches from a dataset's shared library in worker processes. Use it from one thread at a time.
///
///   for (Batch batch : loader) ...   // each loop is the next epoch
class Loader {
 public:
  class Iterator;

  /// Starts the workers, and waits until one has opened the dataset. A name without an extension gets the system's.
  explicit Loader(const std::filesystem::path& library, Options options = {})
      // A plain literal would be in the ANSI code page of the program that includes this.
      : Loader(library, std::move(options), reinterpret_cast<const char*>(u8"" SPAWNLOADER_HOST_PROGRAM)) {}
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  std::int64_t dataset_size() const noexcept;
  /// Returns the number of batches in the next epoch.
  std::size_t size() const;
  /// Returns the number of the next epoch.
  std::uint64_t epoch() const noexcept;
  void set_epoch(std::uint64_t epoch) noexcept;

  /// Starts the next epoch, and drops what is left of the last.
  void start();
  /// Returns the next batch, or nothing at the end of the epoch. Unlike a loop, it can continue after a DatasetError or
  /// a Timeout.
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
    batch_.reset();  // The old batch is dropped first, so that the next can reuse its memory.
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
