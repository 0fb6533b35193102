// The interface between spawnloader and a dataset in a shared library. It is plain C, and neither side frees the
// other's memory, so the two may be built by different compilers. In C++, use dataset.hpp.
#ifndef SPAWNLOADER_DATASET_H
#define SPAWNLOADER_DATASET_H

#include <stdint.h>

#define SPAWNLOADER_DATASET_VERSION 2

#ifdef _WIN32
#define SPAWNLOADER_EXPORT __declspec(dllexport)
#else
#define SPAWNLOADER_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

// The kinds of item. The values are DLPack's type codes.
enum {
  SPAWNLOADER_INT = 0,
  SPAWNLOADER_UINT = 1,
  SPAWNLOADER_FLOAT = 2,
  SPAWNLOADER_BFLOAT = 4,
  SPAWNLOADER_COMPLEX = 5,
  SPAWNLOADER_BOOL = 6
};

typedef struct spawnloader_field {
  const char* name;  // UTF-8
  const int64_t* shape;
  uint32_t dimensions;
  uint32_t kind;
  uint32_t bits;
  uint32_t ragged;  // Not zero if the shape may differ between samples. Such a field is not stacked.
} spawnloader_field;

typedef struct spawnloader_sample {
  uint64_t seed;  // Seeds this sample's random choices. It does not depend on the worker.
  // Returns uninitialised memory in the batch for the field. If it returns null, get() should return at once;
  // spawnloader has recorded the reason.
  void* (*add)(struct spawnloader_sample* sample, const spawnloader_field* field);
  // Since version 2: where the loader's cache of decoded images is, for spawnloader::ImageFolder. The name may be null.
  const char* cache_name;
  uint64_t cache_size;
} spawnloader_sample;

typedef struct spawnloader_error {
  char message[2048];  // UTF-8
} spawnloader_error;

// open() and get() return 0 on success, and otherwise fill in the error. A dataset object is used by one thread at a
// time.
typedef struct spawnloader_dataset_functions {
  uint32_t version;  // SPAWNLOADER_DATASET_VERSION
  int (*open)(const char* argument, void** dataset, int64_t* size, spawnloader_error* error);
  int (*get)(void* dataset, int64_t index, spawnloader_sample* sample, spawnloader_error* error);
  void (*close)(void* dataset);
} spawnloader_dataset_functions;

// The type of the function that a library exports, with SPAWNLOADER_EXPORT, under the name spawnloader_dataset.
typedef const spawnloader_dataset_functions* spawnloader_dataset_entry(void);

#ifdef __cplusplus
}
#endif

#endif
