#include "workers/pool/host_pool.hpp"

#include <algorithm>

#include "workers/pool/host_table.hpp"

namespace spawnloader::workers {
namespace {

void serve_hosts(Roster& roster) {
  std::unique_lock lock(roster.mutex);
  while (!roster.closed || !roster.hosts.empty()) {
    // Out of memory, the work stays undone and is tried again.
    auto next = shm::Clock::now() + std::chrono::milliseconds(100);
    try {
      next = roster.tick();
    } catch (const std::bad_alloc&) {
      roster.ticked.notify_all();
    }
    if (roster.closed && roster.hosts.empty()) break;
    lock.unlock();
    roster.doorbell->wait(next);
    lock.lock();
  }
}

}  // namespace

HostPool::HostPool(Limits limits)
    : roster_(std::make_shared<Roster>(limits)), service_([roster = roster_] { serve_hosts(*roster); }) {}

HostPool::~HostPool() {
  close({});
  service_.join();
}

void HostPool::reserve(const Demand& demand, std::size_t count) {
  const std::scoped_lock lock(roster_->mutex);
  try {
    roster_->reserve(demand, count);
  } catch (const std::system_error&) {
    return;  // A crew that needs the hosts will try again, and can report why there are none.
  }
}

bool HostPool::shed(shm::Clock::time_point deadline) {
  std::unique_lock lock(roster_->mutex);
  return roster_->wait_until(lock, deadline, [&] { return !roster_->relieve(); });
}

void HostPool::close(shm::Clock::time_point deadline) {
  std::unique_lock lock(roster_->mutex);
  roster_->close();
  roster_->wait_until(lock, deadline, [&] {
    return std::ranges::none_of(roster_->hosts, [](const Host& host) { return host.holds_dataset; });
  });
  for (Host& host : roster_->hosts) host.retire("was stopped, because its pool was closed");
  roster_->doorbell->ring();
  roster_->wait_until(lock, shm::never, [&] { return roster_->hosts.empty(); });
}

std::shared_ptr<const shm::Segment> HostPool::segment_at(const std::byte* address) const {
  const std::scoped_lock lock(roster_->mutex);
  return roster_->memory.pool().segment_at(address);
}

HostPool::View HostPool::view() const {
  const std::scoped_lock lock(roster_->mutex);
  roster_->memory.collect();
  View view{.capacity = roster_->memory.pool().capacity(), .used = roster_->memory.pool().used()};
  for (const Host& host : roster_->hosts) view.hosts.push_back({host.watch.id(), host.state, host.program});
  return view;
}

Prestart::Prestart(HostPool& pool, Demand demand, std::size_t count)
    : roster_(pool.roster_), demand_(std::move(demand)), count_(count) {
  const std::scoped_lock lock(roster_->mutex);
  roster_->add(*this);
}

Prestart::~Prestart() {
  const std::scoped_lock lock(roster_->mutex);
  roster_->remove(*this);
}

}  // namespace spawnloader::workers
