// Lists a folder's pictures as torchvision does, and renders them straight into the batch.
#include "spawnloader/image_folder.hpp"

#include <filesystem>
#include <fstream>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>

#include "cached_renderer.hpp"
#include "transforms_contents.hpp"

namespace spawnloader {
namespace {

namespace fs = std::filesystem;

// Pillow refuses a larger image too, as a decompression bomb.
constexpr std::int64_t most_pixels = 178'956'970;

std::string to_utf8(const fs::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// These are all the extensions that torchvision accepts, so that the indices agree and no image is skipped silently.
bool is_picture(const fs::path& path) {
  static const std::set<std::string> known{".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"};
  std::string extension = to_utf8(path.extension());
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return known.contains(extension);
}

void read_file(const fs::path& path, std::vector<std::uint8_t>& contents) {
  contents.resize(static_cast<std::size_t>(fs::file_size(path)));
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(contents.data()), std::ssize(contents))) {
    throw std::runtime_error("the file cannot be read");
  }
}

}  // namespace

struct ImageFolder::State {
  Transforms transforms;
  std::vector<std::string> classes;
  std::vector<std::pair<std::u8string, std::int64_t>> samples;
  std::vector<std::uint8_t> file;
  vision::Rendering rendering;
  CachedRenderer renderer;

  void add_class(const fs::path& folder) {
    std::set<std::pair<std::u8string, std::u8string>> files;
    for (const auto& entry :
         fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink)) {
      const fs::path& path = entry.path();
      if (is_picture(path) && !entry.is_directory()) files.emplace(path.parent_path().u8string(), path.u8string());
    }
    for (const auto& each : files) samples.emplace_back(each.second, std::ssize(classes));
    classes.push_back(to_utf8(folder.filename()));
  }

  void render(const fs::path& path, Sample& sample) {
    read_file(path, file);
    const auto decoder = vision::open_decoder(file, most_pixels);
    vision::Generator generator(sample.seed());
    const Transforms::Contents& contents = transforms.contents();
    vision::draw_rendering(contents.steps, {3, decoder->shape().size}, most_pixels, {}, generator, rendering);
    const auto write = [&]<class Item>(std::span<const Item> table) {
      const auto& [channels, size] = rendering.output;
      const std::span out = sample.field<Item>("image", {channels, size.height, size.width});
      renderer.render(rendering, file, *decoder, {std::as_writable_bytes(out), std::as_bytes(table)});
    };
    contents.table.empty() ? write(unchanged_values(contents.channels)) : write(std::span(contents.table));
  }
};

ImageFolder::ImageFolder(const std::string& folder, Transforms transforms) : state_(std::make_unique<State>()) {
  state_->transforms = std::move(transforms);
  std::set<std::u8string> subfolders;
  for (const auto& entry : fs::directory_iterator(fs::absolute(std::u8string(folder.begin(), folder.end())))) {
    if (entry.is_directory()) subfolders.insert(entry.path().u8string());
  }
  for (const std::u8string& subfolder : subfolders) state_->add_class(subfolder);
  if (state_->samples.empty()) throw std::runtime_error("there are no pictures in the subfolders of " + folder);
}

ImageFolder::~ImageFolder() = default;

std::int64_t ImageFolder::size() const noexcept { return std::ssize(state_->samples); }
const std::vector<std::string>& ImageFolder::classes() const noexcept { return state_->classes; }

void ImageFolder::get(std::int64_t index, Sample& sample) {
  const auto& [path, label] = state_->samples.at(static_cast<std::size_t>(index));
  try {
    state_->renderer.use_cache_of(*sample.sample_);
    state_->render(path, sample);
  } catch (const std::exception& error) {
    throw std::runtime_error(to_utf8(path) + ": " + error.what());
  }
  sample.scalar("label", label);
}

}  // namespace spawnloader
