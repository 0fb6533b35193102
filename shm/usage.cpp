// Stores the process-wide usage counters and the injected failures.
#include "shm/usage.hpp"

#include <atomic>

#include "shm/usage_counters.hpp"

namespace spawnloader::shm {
namespace {

std::atomic<std::uint64_t> objects_made;
std::atomic<std::uint64_t> segments;
std::atomic<std::uint64_t> bytes;
std::atomic<std::int64_t> successes_left;
std::atomic<std::int64_t> failures_left;

}  // namespace

Usage usage() { return {.objects_made = objects_made, .segments = segments, .bytes = bytes}; }

void inject_memory_failures(std::int64_t skip, std::int64_t count) {
  successes_left = skip;
  failures_left = count;
}

void counters::doorbell_opened() noexcept { ++objects_made; }

void counters::segment_mapped(std::size_t size) noexcept {
  ++objects_made;
  ++segments;
  bytes += size;
}

void counters::segment_unmapped(std::size_t size) noexcept {
  --segments;
  bytes -= size;
}

bool counters::take_injected_failure() noexcept {
  return failures_left > 0 && successes_left-- <= 0 && failures_left-- > 0;
}

}  // namespace spawnloader::shm
