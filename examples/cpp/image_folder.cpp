// torchvision's usual training pipeline for a folder of JPEG files. The argument is the folder.
#include <spawnloader/image_folder.hpp>

struct Photos : spawnloader::ImageFolder {
  explicit Photos(const std::string& folder)
      : ImageFolder(
            folder,
            spawnloader::Transforms().random_resized_crop(224, 224).random_horizontal_flip().to_tensor().normalize(
                {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F})) {}
};
SPAWNLOADER_DATASET(Photos)
