// Registers each segment with the driver at most once, within a process-wide limit.
#include "cuda_ipc/registration.hpp"

#include <map>
#include <mutex>
#include <optional>

#include "cuda_ipc/driver.hpp"

namespace spawnloader::cuda_ipc {
namespace {

// Windows is reported to refuse more than about this, and torch's pinned memory counts against the same limit.
constexpr std::size_t max_registered_bytes = std::size_t{2} << 30;

struct Registry {
  std::mutex mutex;
  std::map<const shm::Segment*, std::weak_ptr<const Registration>> registrations;
  std::size_t bytes = 0;
};

// The registry is never destroyed, because a batch may be dropped after static objects have been.
Registry& registry() {
  static auto* const all = new Registry;
  return *all;
}

}  // namespace

std::shared_ptr<const Registration> Registration::of(const SharedDevice& device,
                                                     const std::shared_ptr<const shm::Segment>& segment) {
  const std::scoped_lock lock(registry().mutex);
  if (const auto known = registry().registrations.find(segment.get()); known != registry().registrations.end()) {
    return known->second.lock();
  }
  if (registry().bytes + segment->size() > max_registered_bytes) return nullptr;
  std::optional<shm::Segment> second;
  try {
    second = shm::Segment::open(segment->name(), segment->size());
  } catch (const std::system_error&) {
    return nullptr;
  }
  const auto bytes = second->bytes();
  if (Device::Current(*device)->cuMemHostRegister(bytes.data(), bytes.size(), CU_MEMHOSTREGISTER_PORTABLE) !=
      CUDA_SUCCESS) {
    return nullptr;
  }
  auto registration = std::make_shared<const Registration>(device, segment, std::move(*second));
  registry().registrations.emplace(segment.get(), registration);
  registry().bytes += bytes.size();
  return registration;
}

Registration::~Registration() {
  const std::scoped_lock lock(registry().mutex);
  if (const Device::Current current(*device_); current)
    current.functions().cuMemHostUnregister(registered_.bytes().data());
  registry().registrations.erase(segment_.get());
  registry().bytes -= segment_->size();
}

}  // namespace spawnloader::cuda_ipc
