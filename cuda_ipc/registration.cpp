#include "cuda_ipc/registration.hpp"

#include <map>
#include <mutex>

#include "cuda_ipc/driver.hpp"

namespace spawnloader::cuda_ipc {
namespace {

// Windows is reported to refuse more than about this, and what we lock is denied to torch's pinned memory.
constexpr std::size_t most_registered_bytes = std::size_t{2} << 30;

struct Books {
  std::mutex mutex;
  std::map<const shm::Segment*, std::weak_ptr<const Registration>> registrations;
  std::size_t bytes = 0;
};

// Never destroyed, because a batch may be dropped after the statics have been.
Books& books() {
  static auto* const all = new Books;
  return *all;
}

}  // namespace

std::shared_ptr<const Registration> Registration::of(const SharedDevice& device,
                                                     const std::shared_ptr<const shm::Segment>& segment) {
  const std::scoped_lock lock(books().mutex);
  if (const auto known = books().registrations.find(segment.get()); known != books().registrations.end()) {
    return known->second.lock();
  }
  if (books().bytes + segment->size() > most_registered_bytes) return nullptr;
  const auto bytes = segment->bytes();
  if (Device::Current(*device)->cuMemHostRegister(bytes.data(), bytes.size(), CU_MEMHOSTREGISTER_PORTABLE) !=
      CUDA_SUCCESS) {
    return nullptr;
  }
  auto registration = std::make_shared<const Registration>(device, segment);
  books().registrations.emplace(segment.get(), registration);
  books().bytes += bytes.size();
  return registration;
}

Registration::~Registration() {
  const std::scoped_lock lock(books().mutex);
  if (const Device::Current current(*device_); current)
    current.functions().cuMemHostUnregister(segment_->bytes().data());
  books().registrations.erase(segment_.get());
  books().bytes -= segment_->size();
}

}  // namespace spawnloader::cuda_ipc
