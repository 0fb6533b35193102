// Declares the copying of batches from shared memory to a device.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "cuda_ipc/device.hpp"
#include "shm/segment.hpp"

namespace spawnloader::cuda_ipc {

class Registration;

/// Copies batches to a device on a side stream, and registers the segments that they lie in. Use it from one thread at
/// a time.
class Uploader {
 public:
  Uploader(SharedDevice device, StreamHandle stream) noexcept : device_(std::move(device)), stream_(stream) {}
  Uploader(Uploader&&) = delete;
  /// Waits for the copies.
  ~Uploader();

  /// Queues a copy. Keep the source alive until an Event on the stream has passed. `segment` is null for private
  /// memory.
  void copy(Address target, std::span<const std::byte> source, const std::shared_ptr<const shm::Segment>& segment);

 private:
  struct Tried {
    std::weak_ptr<const shm::Segment> segment;
    std::shared_ptr<const Registration> registration;  // It is null if the registration failed.
  };

  SharedDevice device_;
  StreamHandle stream_;
  std::map<const shm::Segment*, Tried> tried_;
};

}  // namespace spawnloader::cuda_ipc
