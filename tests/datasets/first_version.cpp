// A dataset as it was built against version 1 of the interface. Its one sample has the field "answer".
#include "spawnloader/dataset.h"

namespace {

int open_dataset(const char* /*argument*/, void** /*dataset*/, int64_t* size, spawnloader_error* /*error*/) {
  *size = 1;
  return 0;
}

// The sample of that version.
struct FirstSample {
  uint64_t seed;
  void* (*add)(FirstSample* sample, const spawnloader_field* field);
};

int get_sample(void* /*dataset*/, int64_t /*index*/, spawnloader_sample* given, spawnloader_error* /*error*/) {
  auto* const sample = reinterpret_cast<FirstSample*>(given);
  const spawnloader_field field{"answer", nullptr, 0, SPAWNLOADER_INT, 32, 0};
  *static_cast<int32_t*>(sample->add(sample, &field)) = 42;
  return 0;
}

}  // namespace

extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* spawnloader_dataset() {
  static constexpr spawnloader_dataset_functions table{1, open_dataset, get_sample, [](void* /*dataset*/) {}};
  return &table;
}
