// Keeps the process-wide count of prestarted hosts.
#include "workers/pool/prestart_slot.hpp"

#include <atomic>

#include "workers/os/forks.hpp"

namespace spawnloader::workers {
namespace {

std::atomic<std::size_t>& taken_slots() noexcept {
  static std::atomic<std::size_t> count = 0;
  static std::atomic<std::uint64_t> fork_depth = forks().depth;
  // A forked child has none of its parent's hosts, and never destroys their slots.
  if (const std::uint64_t depth = forks().depth; fork_depth.exchange(depth) != depth) count = 0;
  return count;
}

}  // namespace

std::unique_ptr<PrestartSlot> PrestartSlot::take(std::size_t limit) {
  std::unique_ptr<PrestartSlot> slot(new PrestartSlot);
  if (slot->taken_before_ >= limit) slot.reset();
  return slot;
}

PrestartSlot::PrestartSlot() noexcept : taken_before_(taken_slots()++) {}

PrestartSlot::~PrestartSlot() { --taken_slots(); }

}  // namespace spawnloader::workers
