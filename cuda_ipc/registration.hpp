// Declares the page-locking of a segment for CUDA.
#pragma once

#include <memory>

#include "cuda_ipc/device.hpp"
#include "shm/segment.hpp"

namespace spawnloader::cuda_ipc {

/// Keeps a segment mapped and page-locked, so that copies to any device run at full speed.
class Registration {
 public:
  /// Returns the segment's registration, which all callers share. Returns null if too much is registered or the driver
  /// refuses; copies then still work, more slowly.
  static std::shared_ptr<const Registration> of(const SharedDevice& device,
                                                const std::shared_ptr<const shm::Segment>& segment);

  Registration(SharedDevice device, std::shared_ptr<const shm::Segment> segment) noexcept
      : device_(std::move(device)), segment_(std::move(segment)) {}
  Registration(Registration&&) = delete;
  ~Registration();

  /// Returns whether nobody else holds the segment.
  bool is_last_holder() const noexcept { return segment_.use_count() == 1; }

 private:
  SharedDevice device_;
  std::shared_ptr<const shm::Segment> segment_;
};

}  // namespace spawnloader::cuda_ipc
