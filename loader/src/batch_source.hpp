// Declares the part of a Loader that produces batches in CPU memory.
#pragma once

#include <deque>
#include <optional>

#include "epoch.hpp"
#include "image_cache.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace spawnloader {

/// Makes an epoch's batches, with a worker group or in this process.
class BatchSource {
 public:
  BatchSource(const std::filesystem::path& library, Options options, const char* installed_host);
  BatchSource(BatchSource&&) = delete;
  ~BatchSource();

  const Options& options() const noexcept { return options_; }
  const workers::HostPool& pool() const noexcept { return pool_; }
  std::int64_t dataset_size() const noexcept { return dataset_size_; }

  void start(std::uint64_t epoch);
  /// Returns nothing at the end of the epoch. If `may_wait` is false, it also returns nothing when no batch is ready.
  std::optional<Batch> next(bool may_wait);

 private:
  void start_workers();
  /// Returns false at the end of the epoch.
  bool submit();
  void prefetch();
  std::optional<Batch> make_or_receive(bool may_wait);
  std::optional<workers::Delivery> receive(bool may_wait);
  workers::native::BatchData open(workers::Delivery delivery, const std::vector<std::int64_t>& indices) const;

  Options options_;
  ImageCache cache_;
  workers::native::OpenArguments open_arguments_;
  std::filesystem::path host_;
  std::optional<workers::native::Dataset> dataset_;
  workers::HostPool pool_;
  std::optional<workers::WorkerGroup> group_;
  std::int64_t dataset_size_ = 0;
  Epoch epoch_;
  std::deque<std::vector<std::int64_t>> in_flight_;
};

}  // namespace spawnloader
