// Runs the pool's service thread, and takes the host table's lock for each public call.
#include "workers/pool/host_pool.hpp"

#include <algorithm>

#include "workers/pool/host_table.hpp"

namespace spawnloader::workers {
namespace {

void serve_hosts(HostTable& table) {
  std::unique_lock lock(table.mutex);
  while (!table.closed || !table.hosts.empty()) {
    // If tick() runs out of memory, it is tried again after this delay.
    auto next = shm::Clock::now() + std::chrono::milliseconds(100);
    try {
      next = table.tick();
    } catch (const std::bad_alloc&) {
      table.ticked.notify_all();
    }
    if (table.closed && table.hosts.empty()) break;
    lock.unlock();
    table.doorbell->wait(next);
    lock.lock();
  }
}

}  // namespace

std::size_t most_starting(const HostRequirements& requirements) {
  if (requirements.host_bytes == 0) return usable_cores();
  const auto fit = static_cast<std::size_t>(memory_headroom() / requirements.host_bytes);
  return std::clamp<std::size_t>(fit, 1, usable_cores());
}

HostPool::HostPool(Limits limits)
    : table_(std::make_shared<HostTable>(limits)), service_([table = table_] { serve_hosts(*table); }) {}

HostPool::~HostPool() {
  close({});
  service_.join();
}

void HostPool::reserve(const HostRequirements& requirements, std::size_t count) {
  const std::scoped_lock lock(table_->mutex);
  try {
    table_->reserve(requirements, count);
  } catch (const std::system_error&) {
    return;  // A group that needs the hosts will try again, and can report the error.
  }
}

void HostPool::replenish() {
  const std::scoped_lock lock(table_->mutex);
  table_->replenish();
}

void HostPool::preload(const std::string& payload) {
  const std::scoped_lock lock(table_->mutex);
  for (Host& host : table_->hosts) {
    if (!host.prestart_slot) continue;
    host.queue(Preload{payload});
    host.flush();
  }
}

bool HostPool::release_idle(shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  return table_->wait_until(lock, deadline, [&] { return !table_->release_idle(); });
}

void HostPool::close(shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  table_->close();
  table_->wait_until(lock, deadline, [&] {
    return std::ranges::none_of(table_->hosts, [](const Host& host) { return host.holds_dataset; });
  });
  for (Host& host : table_->hosts) host.retire("was stopped, because its pool was closed");
  table_->doorbell->ring();
  table_->wait_until(lock, shm::never, [&] { return table_->hosts.empty(); });
}

std::shared_ptr<const shm::Segment> HostPool::segment_at(const std::byte* address) const {
  const std::scoped_lock lock(table_->mutex);
  return table_->memory.pool().segment_at(address);
}

HostPool::View HostPool::view() const {
  const std::scoped_lock lock(table_->mutex);
  table_->memory.collect();
  View view{.capacity = table_->memory.pool().capacity(), .used = table_->memory.pool().used()};
  for (const Host& host : table_->hosts) view.hosts.push_back({host.monitor.id(), host.state, host.program});
  return view;
}

Prestart::Prestart(HostPool& pool, HostRequirements requirements, std::size_t count, bool is_light)
    : table_(pool.table_), requirements_(std::move(requirements)), count_(count), is_light_(is_light) {
  const std::scoped_lock lock(table_->mutex);
  table_->add(*this);
}

Prestart::~Prestart() {
  const std::scoped_lock lock(table_->mutex);
  table_->remove(*this);
}

}  // namespace spawnloader::workers
