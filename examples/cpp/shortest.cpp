// The shortest program that loads batches: it prints the squares dataset.
#include <iostream>
#include <spawnloader/loader.hpp>

int main() try {
  for (const auto& batch : spawnloader::Loader("squares", {.batch_size = 4})) {
    for (const std::int64_t square : batch["square"].as<std::int64_t>()) std::cout << square << ' ';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
