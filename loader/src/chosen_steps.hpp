// The transforms for which torchvision does arithmetic in torch. Python's pipelines ask torch, and these cannot.
#pragma once

#include "vision/steps/steps.hpp"

namespace spawnloader {

/// `RandomPerspective`, without its probability. `blank` has the filter and the fill.
vision::Chosen perspective_step(double distortion, const vision::Affine& blank);
vision::Chosen blur_step(int side, vision::Range sigma);

}  // namespace spawnloader
