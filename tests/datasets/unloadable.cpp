// This file is built several times, as libraries that each fail to load for a different reason.
#include "spawnloader/dataset.h"

#ifdef NEEDS_HELPER
extern "C" const spawnloader_dataset_functions* helper();
extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* ENTRY() { return helper(); }
#else
extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* ENTRY() {
  static constexpr spawnloader_dataset_functions newer_version{.version = 99};
  return &newer_version;
}
#endif
