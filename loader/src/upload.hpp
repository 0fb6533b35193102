// Declares the part of a Loader that moves batches to a CUDA device.
#pragma once

#include <memory>

#include "cuda_ipc/uploader.hpp"
#include "spawnloader/batch.hpp"
#include "workers/pool/host_pool.hpp"

namespace spawnloader {

/// Moves batches to a CUDA device, into memory that is reused. Throws cuda_ipc::Error.
class Upload {
 public:
  /// A batch that is being copied. Its destructor waits for the copy.
  class Transfer {
   public:
    Transfer(Batch source, Batch target, std::unique_ptr<cuda_ipc::Event> done) noexcept
        : source_(std::move(source)), target_(std::move(target)), done_(std::move(done)) {}
    Transfer(Transfer&&) noexcept = default;
    Transfer& operator=(Transfer&&) = delete;
    ~Transfer();

    Batch finish();

   private:
    Batch source_;
    Batch target_;
    std::unique_ptr<cuda_ipc::Event> done_;
  };

  Upload(int device, void* reading_stream);
  Upload(Upload&&) = delete;
  ~Upload();

  Transfer start(Batch batch, const workers::HostPool& pool);

 private:
  struct SparePool;

  std::shared_ptr<std::byte> allocate(std::size_t size);

  cuda_ipc::SharedDevice device_;
  cuda_ipc::Stream stream_;
  std::shared_ptr<SparePool> spare_pool_;
  cuda_ipc::Uploader uploader_;
};

}  // namespace spawnloader
