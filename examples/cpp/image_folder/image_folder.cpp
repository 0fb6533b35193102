// torchvision's ImageFolder with RandomResizedCrop(224), RandomHorizontalFlip and Normalize, for JPEG files.
// The argument is the folder. A sample has "image", "label", and "crop": top, left, height, width and flip.
#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <spawnloader/dataset.hpp>

#include "image.hpp"

namespace image_folder {
namespace {

namespace fs = std::filesystem;
constexpr std::int64_t side = 224;

std::string utf8(const fs::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// These are all the extensions that torchvision accepts, so that the indices agree and no image is skipped silently.
bool is_picture(const fs::path& path) {
  static const std::set<std::string> known{".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"};
  std::string extension = utf8(path.extension());
  for (char& letter : extension)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return known.contains(extension);
}

Box random_crop(std::size_t height, std::size_t width, std::mt19937_64& random) {
  const auto between = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(random() >> 11U) * 0x1p-53;
  };
  const auto whole = [](double length) { return static_cast<std::size_t>(std::lround(length)); };
  constexpr double widest = 4.0 / 3;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(height * width) * between(0.08, 1);
    const double ratio = std::exp(between(-std::log(widest), std::log(widest)));
    const std::size_t high = whole(std::sqrt(area / ratio));
    const std::size_t wide = whole(std::sqrt(area * ratio));
    if (high != 0 && wide != 0 && high <= height && wide <= width)
      return {random() % (height - high + 1), random() % (width - wide + 1), high, wide};
  }
  const std::size_t high = std::min(height, whole(static_cast<double>(width) * widest));
  const std::size_t wide = std::min(width, whole(static_cast<double>(height) * widest));
  return {(height - high) / 2, (width - wide) / 2, high, wide};
}

class ImageFolder {
 public:
  explicit ImageFolder(const std::string& folder) {
    std::set<std::u8string> classes;
    const fs::path root = fs::absolute(std::u8string(folder.begin(), folder.end()));
    for (const auto& entry : fs::directory_iterator(root)) {
      if (entry.is_directory()) classes.insert(entry.path().u8string());
    }
    std::int64_t label = 0;
    for (const std::u8string& name : classes) {
      std::set<std::pair<std::u8string, std::u8string>> files;
      for (const auto& entry :
           fs::recursive_directory_iterator(name, fs::directory_options::follow_directory_symlink)) {
        const fs::path& path = entry.path();
        if (is_picture(path) && !entry.is_directory()) files.emplace(path.parent_path().u8string(), path.u8string());
      }
      for (const auto& file : files) samples_.emplace_back(file.second, label);
      ++label;
    }
    if (samples_.empty()) throw std::runtime_error("there are no pictures in the subfolders of " + folder);
  }

  std::size_t size() const { return samples_.size(); }

  void get(std::int64_t index, spawnloader::Sample& sample) {
    const auto& [name, label] = samples_[static_cast<std::size_t>(index)];
    std::mt19937_64 random(sample.seed());
    Box box{};
    try {
      read(name);
      decode_jpeg(
          file_, [&](std::size_t height, std::size_t width) { return box = random_crop(height, width, random); },
          image_);
    } catch (const std::exception& error) {
      throw std::runtime_error(utf8(name) + ": " + error.what());
    }
    const std::size_t flip = random() % 2;
    resize(image_, side, flip == 1, sample.field<float>("image", {3, side, side}));
    sample.scalar("label", label);
    const std::array crop{box.top, box.left, box.height, box.width, flip};
    std::ranges::transform(crop, sample.field<std::int64_t>("crop", {5}).begin(),
                           [](std::size_t each) { return static_cast<std::int64_t>(each); });
  }

 private:
  void read(const fs::path& path) {
    file_.resize(fs::file_size(path));
    if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(file_.data()), std::ssize(file_))) {
      throw std::runtime_error("the file cannot be read");
    }
  }

  std::vector<std::pair<std::u8string, std::int64_t>> samples_;
  std::vector<std::uint8_t> file_;
  Image image_;
};

}  // namespace
}  // namespace image_folder

SPAWNLOADER_DATASET(image_folder::ImageFolder)
