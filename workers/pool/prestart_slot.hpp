// Limits how many hosts are started before an iterator needs them.
#pragma once

#include <cstddef>
#include <memory>

namespace spawnloader::workers {

/// Counts one prestarted host against a limit that all pools of this process share, for as long as the slot exists.
class PrestartSlot {
 public:
  /// Returns null if `limit` slots are already taken.
  static std::unique_ptr<PrestartSlot> take(std::size_t limit);

  PrestartSlot(PrestartSlot&&) = delete;
  ~PrestartSlot();

 private:
  PrestartSlot() noexcept;

  std::size_t taken_before_;
};

}  // namespace spawnloader::workers
