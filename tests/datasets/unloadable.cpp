// Built several times, as libraries that each have one thing wrong.
#include "spawnloader/dataset.h"

#ifdef NEEDS_HELPER
extern "C" const spawnloader_dataset_functions* helper();
extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* ENTRY() { return helper(); }
#else
extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* ENTRY() {
  static constexpr spawnloader_dataset_functions from_the_future{.version = 99};
  return &from_the_future;
}
#endif
