// Tests the cache of a Loader whose dataset is an ImageFolder.
#include <array>
#include <fstream>

#include "shm/usage.hpp"
#include "spawnloader/loader.hpp"
#include "support.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader {
namespace {

// 64 x 64 pixels, in stripes of four white columns and four black ones.
constexpr std::array<std::uint8_t, 75> striped_png{
    137, 80, 78,  71, 13,  10, 26,  10,  0,  0,   0,   13, 73, 72, 68, 82, 0,   0,   0,  64,  0,  0,   0,  64,  1,
    0,   0,  0,   0,  130, 18, 76,  115, 0,  0,   0,   18, 73, 68, 65, 84, 120, 218, 99, 248, 0,  5,   12, 163, 140,
    81,  6,  233, 12, 0,   33, 228, 224, 16, 125, 111, 50, 82, 0,  0,  0,  0,   73,  69, 78,  68, 174, 66, 96,  130};

std::string folder_with_stripes() {
  const std::filesystem::path root = workers::own_program().parent_path() / "stripes as they are";
  std::filesystem::create_directories(root / "class");
  std::ofstream(root / "class/stripes.png", std::ios::binary)
      .write(reinterpret_cast<const char*>(striped_png.data()), striped_png.size());
  return workers::to_utf8(root);
}

bool has_stripes(const Batch& batch) {
  const auto pixels = batch["image"].as<std::uint8_t>();
  std::size_t place = 0;
  const auto is_next = [&](std::uint8_t value) { return value == (place++ % 8 < 4 ? 255 : 0); };
  return pixels.size() == std::size_t{3} * 64 * 64 && std::ranges::all_of(pixels, is_next);
}

TEST(ImageCache, GrowsWithinItsBudgetAndChangesNoPixel) {
  for (const std::size_t workers : {0U, 1U}) {
    for (const std::uint64_t budget : {0U, 100'000U}) {
      Loader loader("every_transform", {.argument = folder_with_stripes(), .workers = workers, .cache_bytes = budget});
      EXPECT_TRUE(has_stripes(loader.next().value()));
      const std::uint64_t before = shm::usage().bytes;
      EXPECT_FALSE(loader.next());
      for (int epoch = 0; epoch < 3; ++epoch) {
        for (const Batch& batch : loader) EXPECT_TRUE(has_stripes(batch));
      }
      EXPECT_EQ(shm::usage().bytes - before, budget);
    }
  }
}

}  // namespace
}  // namespace spawnloader
