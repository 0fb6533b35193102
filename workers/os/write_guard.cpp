// Decides which writes the guard permits.
#include "workers/os/write_guard.hpp"

#include <atomic>
#include <mutex>
#include <set>
#include <utility>

namespace spawnloader::workers {
namespace {

struct GuardState {
  std::atomic<bool> on = false;
  std::atomic<std::size_t> refused = 0;
  std::mutex mutex;
  std::set<std::filesystem::path> created;
};

GuardState& guard_state() {
  static auto* const state = new GuardState;  // It is never destroyed, because the hooks stay until the process ends.
  return *state;
}

}  // namespace

void guard_writes(bool on) {
  guard_state().on = on;
  if (on) write_guard::install_hooks();
}

std::size_t refused_writes() noexcept { return guard_state().refused; }

void reset_refused_writes() noexcept { guard_state().refused = 0; }

bool was_created_under_guard(const std::filesystem::path& path) {
  GuardState& state = guard_state();
  const std::filesystem::path whole = write_guard::comparable(path);
  const std::scoped_lock lock(state.mutex);
  for (std::filesystem::path part = whole; part.has_relative_path(); part = part.parent_path()) {
    if (state.created.contains(part)) return true;
  }
  return false;
}

bool write_guard::is_on() noexcept { return guard_state().on; }

bool write_guard::permits(const std::filesystem::path& path) {
  // Libraries take a lock file before they read a model from their cache.
  if (path.extension() == ".lock" || was_created_under_guard(path)) return true;
  ++guard_state().refused;
  return false;
}

void write_guard::note_created(const std::filesystem::path& path) {
  GuardState& state = guard_state();
  std::filesystem::path whole = comparable(path);
  const std::scoped_lock lock(state.mutex);
  state.created.insert(std::move(whole));
}

}  // namespace spawnloader::workers
