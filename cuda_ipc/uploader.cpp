// Queues uploads, and registers and unregisters their segments.
#include "cuda_ipc/uploader.hpp"

#include "cuda_ipc/driver.hpp"
#include "cuda_ipc/registration.hpp"

namespace spawnloader::cuda_ipc {

Uploader::~Uploader() {
  if (const Device::Current current(*device_); current) current.functions().cuStreamSynchronize(stream_);
}

void Uploader::copy(Address target, std::span<const std::byte> source,
                    const std::shared_ptr<const shm::Segment>& segment) {
  // A segment that the pool has removed has no blocks left, so no copy from it can be in progress.
  std::erase_if(tried_, [](const auto& entry) {
    const Tried& tried = entry.second;
    return tried.registration ? tried.registration->is_last_holder() : tried.segment.expired();
  });
  if (segment && !tried_.contains(segment.get())) {
    tried_.emplace(segment.get(), Tried{segment, Registration::of(device_, segment)});
  }
  const Registration* const registration = segment ? tried_.at(segment.get()).registration.get() : nullptr;
  const Address from =
      registration != nullptr ? registration->address_of(source.data()) : reinterpret_cast<Address>(source.data());
  device_->copy(target, from, source.size(), stream_);
}

}  // namespace spawnloader::cuda_ipc
