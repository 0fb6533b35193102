// Exports an array as a DLPack tensor. It is header-only, so that the workers library itself does not need DLPack.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>

#include "workers/protocol/layout.hpp"

namespace spawnloader::workers {

struct DropExport {
  void operator()(DLManagedTensor* managed) const noexcept { managed->deleter(managed); }
};

/// The result keeps the array's memory alive until its deleter is called, which any thread may do.
inline std::unique_ptr<DLManagedTensor, DropExport> export_dlpack(Array array, DLDevice device) {
  struct Export {
    DLManagedTensor managed;
    Array array;
  };
  auto owner = std::make_unique<Export>(Export{.managed = {}, .array = std::move(array)});
  Format& format = owner->array.format;
  DLTensor& tensor = owner->managed.dl_tensor;
  tensor.data = owner->array.data.get();
  tensor.device = device;
  tensor.ndim = static_cast<int>(format.shape.size());
  tensor.dtype = {.code = static_cast<std::uint8_t>(format.kind),
                  .bits = static_cast<std::uint8_t>(format.item_size * 8),
                  .lanes = 1};
  tensor.shape = format.shape.data();
  tensor.strides = format.strides.data();
  owner->managed.manager_ctx = owner.get();
  owner->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); };
  return std::unique_ptr<DLManagedTensor, DropExport>(&owner.release()->managed);
}

}  // namespace spawnloader::workers
