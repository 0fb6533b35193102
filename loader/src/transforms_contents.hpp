// Defines what a `Transforms` holds.
#pragma once

#include <vector>

#include "spawnloader/transforms.hpp"
#include "vision/steps/steps.hpp"

namespace spawnloader {

struct Transforms::Contents {
  std::vector<vision::Step> steps;
  int channels = 3;
  /// For each channel, what its 256 values become. It is empty while the image is uint8.
  std::vector<float> table;
};

}  // namespace spawnloader
