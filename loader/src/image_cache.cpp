// Creates a Loader's cache, and gives it memory as Python's loaders do.
#include "image_cache.hpp"

#include <algorithm>
#include <system_error>

#include "workers/os/system.hpp"

namespace spawnloader {
namespace {

constexpr std::size_t usual_most_ranks = 8;  // On one machine.

std::uint64_t budget_of(const Options& options) {
  if (options.cache_bytes) return *options.cache_bytes;
  return workers::memory_headroom() / 4 / std::min(options.world_size, usual_most_ranks);
}

double seconds_of(shm::Clock::time_point time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

}  // namespace

ImageCache::ImageCache(const Options& options)
    : budget_(budget_of(options)),
      workers_(std::max<std::size_t>(options.workers, 1)),  // Without workers, this process is the one.
      window_(options.workers * options.prefetch),
      growth_(workers::memory_headroom) {
  try {
    if (budget_ != 0) cache_ = shm::Cache::create(budget_);
  } catch (const std::system_error&) {  // Batches need the memory more.
    return;
  }
}

workers::native::CacheLocation ImageCache::location() const {
  if (!cache_) return {};
  return {cache_->index().name(), cache_->index().size()};
}

void ImageCache::begin_epoch() {
  if (cache_) growth_.begin_epoch(*cache_, budget_, workers_, window_);
}

void ImageCache::after_batch(shm::Clock::time_point asked, bool is_end) {
  if (cache_ && growth_.after_batch(*cache_, seconds_of(asked), seconds_of(shm::Clock::now()), is_end)) {
    shm::make_room(*cache_, 0, workers::memory_headroom);
  }
}

}  // namespace spawnloader
