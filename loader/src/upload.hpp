#pragma once

#include <memory>

#include "cuda_ipc/uploader.hpp"
#include "spawnloader/batch.hpp"
#include "workers/pool/host_pool.hpp"

namespace spawnloader {

/// Moves batches to a CUDA device, into memory that is reused. Throws cuda_ipc::Error.
class Upload {
 public:
  /// A batch on its way. Dropping it waits for the copy.
  class Flight {
   public:
    Flight(Batch source, Batch target, std::unique_ptr<cuda_ipc::Event> done) noexcept
        : source_(std::move(source)), target_(std::move(target)), done_(std::move(done)) {}
    Flight(Flight&&) noexcept = default;
    Flight& operator=(Flight&&) = delete;
    ~Flight();

    Batch land();

   private:
    Batch source_;
    Batch target_;
    std::unique_ptr<cuda_ipc::Event> done_;
  };

  Upload(int device, void* reading_stream);

  Flight start(Batch batch, const workers::HostPool& pool);

 private:
  struct Store;

  std::shared_ptr<std::byte> allocate(std::size_t size);

  cuda_ipc::SharedDevice device_;
  cuda_ipc::Stream stream_;
  std::shared_ptr<Store> store_;
  cuda_ipc::Uploader uploader_;
};

}  // namespace spawnloader
