// Decides which writes the guard permits.
#include "workers/os/write_guard.hpp"

#include <atomic>
#include <mutex>
#include <set>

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
  if (on) write_guard::install_hooks();
  guard_state().on = on;
}

std::size_t refused_writes() noexcept { return guard_state().refused; }

bool write_guard::is_on() noexcept { return guard_state().on; }

bool write_guard::permits(const std::filesystem::path& path, bool is_exclusive) {
  GuardState& state = guard_state();
  // Libraries take a lock file before they read a model from their cache.
  if (path.extension() == ".lock") return true;
  std::error_code ignored;
  const bool is_new = is_exclusive && !std::filesystem::exists(path, ignored);
  const std::scoped_lock lock(state.mutex);
  if (is_new) state.created.insert(path);
  if (state.created.contains(path)) return true;
  ++state.refused;
  return false;
}

}  // namespace spawnloader::workers
