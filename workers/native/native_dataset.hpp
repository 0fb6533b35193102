// Declares native datasets, which are loaded from shared libraries, and the payloads of the hosts that serve them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "spawnloader/dataset.h"
#include "workers/os/library.hpp"
#include "workers/protocol/layout.hpp"
#include "workers/protocol/wire.hpp"

namespace spawnloader::workers::native {

/// The index of a cache of decoded images. Its name is empty if there is none.
struct CacheLocation {
  std::string name;
  std::uint64_t size = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.size); }
};

/// The payload of Begin. Paths are UTF-8.
struct OpenArguments {
  std::string library;
  std::string argument;
  std::string directory;
  CacheLocation cache;

  static auto fields(auto& self) { return std::tie(self.library, self.argument, self.directory, self.cache); }
};

/// The payload of a Task. With no indices it asks only for the dataset's size.
struct BatchRequest {
  std::uint64_t seed = 0;
  std::vector<std::int64_t> indices;

  static auto fields(auto& self) { return std::tie(self.seed, self.indices); }
};

struct Field {
  std::string name;
  bool ragged = false;  ///< A ragged field has one leaf for each sample. Any other has a single stacked leaf.

  static auto fields(auto& self) { return std::tie(self.name, self.ragged); }
};

/// The structure of a batch, whose leaves are in the order of its fields.
struct Contents {
  std::int64_t dataset_size = 0;
  std::size_t samples = 0;
  std::vector<Field> list;

  static auto fields(auto& self) { return std::tie(self.dataset_size, self.samples, self.list); }
  /// Throws shm::Corruption unless the leaves are those that this describes.
  void check(std::span<const Array> leaves) const;
};

/// A dataset's error. It is thrown in the worker, and sent as the structure of an error result.
struct Failure {
  std::string message;
  std::vector<std::int64_t> index;  ///< The failed sample's index. It is empty if the dataset could not be opened.

  static auto fields(auto& self) { return std::tie(self.message, self.index); }
};

struct BatchData {
  Contents contents;
  std::vector<Array> leaves;
};

/// Scrambles two numbers into a seed.
std::uint64_t mix(std::uint64_t seed, std::uint64_t number) noexcept;

/// An open dataset. Use it from one thread at a time.
class Dataset {
 public:
  using Allocate = std::function<Array(Format)>;
  /// Called with each sample's position before the sample is made. It may throw to abandon the batch.
  using BeforeSample = std::function<void(std::size_t)>;

  /// Throws std::runtime_error.
  Dataset(const std::filesystem::path& library, const std::string& argument, CacheLocation cache = {});
  Dataset(Dataset&&) = delete;
  ~Dataset() { functions_->close(object_); }

  std::int64_t size() const noexcept { return size_; }
  /// Makes a batch. The dataset writes straight into the arrays that `allocate` returns. Throws Failure.
  BatchData make(const BatchRequest& request, const Allocate& allocate, const BeforeSample& before_sample);
  /// Makes a batch in private memory.
  BatchData make(const BatchRequest& request);

 private:
  Library library_;
  CacheLocation cache_;
  const spawnloader_dataset_functions* functions_ = nullptr;
  void* object_ = nullptr;
  std::int64_t size_ = 0;
};

/// Runs the main loop of a host of native datasets. Call become_host() first.
void serve(const std::string& channel);

}  // namespace spawnloader::workers::native
