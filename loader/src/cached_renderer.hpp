// Renders image files by way of the loader's cache, which keeps the pixels after a rendering's fixed start.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shm/cache.hpp"
#include "spawnloader/dataset.h"
#include "vision/renderer/renderer.hpp"

namespace spawnloader {

class CachedRenderer {
 public:
  /// Uses the sample's cache from now on, if it has one that can be opened.
  void use_cache_of(const spawnloader_sample& sample);

  /// `decoder` reads `file`. Throws as `vision::Renderer` does.
  void render(const vision::Rendering& rendering, std::span<const std::uint8_t> file, vision::Decoder& decoder,
              const vision::Output& output);

 private:
  /// Divides the rendering into `start_` and `rest_`, and describes the former in `context_`.
  void divide(const vision::Rendering& rendering, int channels);
  void render_rest(const std::byte* start, const vision::Output& output);

  std::string cache_name_;
  std::optional<shm::Cache> cache_;
  vision::Renderer renderer_;
  vision::Rendering start_;
  vision::Rendering rest_;
  std::vector<int> context_;
  std::vector<std::byte> pixels_;
};

/// The table with which 8-bit values of this many channels stay as they are.
std::span<const std::uint8_t> unchanged_values(int channels);

}  // namespace spawnloader
