// Declares the page-locking of a segment for CUDA.
#pragma once

#include <memory>

#include "cuda_ipc/device.hpp"
#include "shm/segment.hpp"

namespace spawnloader::cuda_ipc {

/// Keeps a segment mapped and page-locked, so that copies to any device run at full speed.
///
/// It registers a second mapping of the segment, which only spawnloader's copies use. The driver knows memory by its
/// address, so the first mapping, where the user's tensors lie, stays pageable. If that one were registered, torch
/// would take it for its own pinned memory and copy from it asynchronously, without keeping the block from being
/// reused.
class Registration {
 public:
  /// Returns the segment's registration, which all callers share. Returns null if too much is registered or the driver
  /// refuses; copies then still work, more slowly.
  static std::shared_ptr<const Registration> of(const SharedDevice& device,
                                                const std::shared_ptr<const shm::Segment>& segment);

  Registration(SharedDevice device, std::shared_ptr<const shm::Segment> segment, shm::Segment registered) noexcept
      : device_(std::move(device)), segment_(std::move(segment)), registered_(std::move(registered)) {}
  Registration(Registration&&) = delete;
  ~Registration();

  /// Returns the registered address of a byte of the segment.
  Address address_of(const std::byte* byte) const noexcept {
    return reinterpret_cast<Address>(registered_.bytes().data() + (byte - segment_->bytes().data()));
  }
  /// Returns whether nobody else holds the segment.
  bool is_last_holder() const noexcept { return segment_.use_count() == 1; }

 private:
  SharedDevice device_;
  std::shared_ptr<const shm::Segment> segment_;
  shm::Segment registered_;
};

}  // namespace spawnloader::cuda_ipc
