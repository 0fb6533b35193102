// The shortest dataset: each sample is the square of its index.
#include <spawnloader/dataset.hpp>

struct Squares {
  std::int64_t size() const { return 10; }
  void get(std::int64_t index, spawnloader::Sample& sample) { sample.scalar("square", index * index); }
};

SPAWNLOADER_DATASET(Squares)
