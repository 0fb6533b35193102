// torchvision's ImageFolder for JPEG and PNG files. Link `spawnloader::image_folder` into your dataset library.
//
//   struct Photos : spawnloader::ImageFolder {
//     explicit Photos(const std::string& folder)
//         : ImageFolder(folder, spawnloader::Transforms().resize(256).center_crop(224, 224).to_tensor()) {}
//   };
//   SPAWNLOADER_DATASET(Photos)
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "spawnloader/dataset.hpp"
#include "spawnloader/transforms.hpp"

namespace spawnloader {

/// Each subfolder is a class. Labels and indices are those of torchvision.
class ImageFolder {
 public:
  /// The folder's name is UTF-8. Throws `std::runtime_error` if it has no pictures.
  ImageFolder(const std::string& folder, Transforms transforms);
  ImageFolder(const ImageFolder&) = delete;
  ImageFolder& operator=(const ImageFolder&) = delete;
  ~ImageFolder();

  std::int64_t size() const noexcept;
  /// The names of the subfolders, in the order of their labels.
  const std::vector<std::string>& classes() const noexcept;

  /// Adds "image" (channels, height, width) and "label". The image is the one that torchvision makes after
  /// `torch.manual_seed(sample.seed())`. Throws `std::runtime_error` with the file's name if it cannot be decoded.
  void get(std::int64_t index, Sample& sample);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace spawnloader
