// An ImageFolder with each transform once, which also gives each sample's seed, for the comparison with torchvision.
#include <spawnloader/image_folder.hpp>

namespace {

using spawnloader::Interpolation;
using spawnloader::Transforms;

Transforms every_transform() {
  return Transforms()
      .resize(90, Interpolation::bicubic)
      .center_crop(100, 80)
      .pad(3, spawnloader::Padding::reflect)
      .random_crop(70, 90, true)
      .random_vertical_flip()
      .random_rotation(20, Interpolation::bilinear)
      .random_affine(10, {{0.1, 0.2}}, {{0.8, 1.2}}, 5)
      .resize(75, Interpolation::lanczos)
      .random_apply(Transforms().color_jitter(0.4, 0.4, 0.4, 0.1).resize(60, 61, Interpolation::nearest), 0.7)
      .random_apply(Transforms().grayscale(3), 0.1)
      .random_grayscale(0.2)
      .random_resized_crop(32, 40)
      .random_horizontal_flip()
      .to_tensor()
      .normalize({0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F})
      .random_erasing();
}

// In place of a folder, the argument may name a mistake. Some folders get no transform.
Transforms choose(const std::string& argument) {
  if (argument == "size") return Transforms().resize(0);
  if (argument.ends_with("as they are")) return {};
  if (argument.ends_with("warped")) return Transforms().resize(64, 80).random_perspective(0.6, 0.8).gaussian_blur(9);
  if (argument == "order") return Transforms().to_tensor().center_crop(8, 8);
  if (argument == "deviation") return Transforms().to_tensor().normalize({0, 0, 0}, {1, 0, 1});
  return every_transform();
}

struct Seeded : spawnloader::ImageFolder {
  explicit Seeded(const std::string& folder) : ImageFolder(folder, choose(folder)) {}

  void get(std::int64_t index, spawnloader::Sample& sample) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    ImageFolder::get(index, sample);
    sample.scalar("seed", static_cast<std::int64_t>(sample.seed()));
  }
};

}  // namespace

SPAWNLOADER_DATASET(Seeded)
