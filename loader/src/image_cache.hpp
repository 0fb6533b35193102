// Declares a Loader's cache of decoded images. Only an `ImageFolder` fills it.
#pragma once

#include <optional>

#include "shm/cache_growth.hpp"
#include "shm/timeout.hpp"
#include "spawnloader/loader.hpp"
#include "workers/native/native_dataset.hpp"

namespace spawnloader {

class ImageCache {
 public:
  explicit ImageCache(const Options& options);

  workers::native::CacheLocation location() const;
  void begin_epoch();
  /// Call it with the time at which the program asked for the batch.
  void after_batch(shm::Clock::time_point asked, bool is_end);

 private:
  std::uint64_t budget_;
  std::size_t workers_;
  std::size_t window_;
  std::optional<shm::Cache> cache_;
  shm::CacheGrowth growth_;
};

}  // namespace spawnloader
