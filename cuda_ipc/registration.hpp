#pragma once

#include <memory>

#include "cuda_ipc/device.hpp"
#include "shm/segment.hpp"

namespace spawnloader::cuda_ipc {

/// Keeps a segment mapped and page-locked, so that every device copies it at the speed of its link.
class Registration {
 public:
  /// One for each segment, shared by whoever asks. Null past the limit or if the driver refuses: copies still work.
  static std::shared_ptr<const Registration> of(const SharedDevice& device,
                                                const std::shared_ptr<const shm::Segment>& segment);

  Registration(SharedDevice device, std::shared_ptr<const shm::Segment> segment) noexcept
      : device_(std::move(device)), segment_(std::move(segment)) {}
  Registration(Registration&&) = delete;
  ~Registration();

  /// Whether nobody else holds the segment.
  bool is_last_holder() const noexcept { return segment_.use_count() == 1; }

 private:
  SharedDevice device_;
  std::shared_ptr<const shm::Segment> segment_;
};

}  // namespace spawnloader::cuda_ipc
