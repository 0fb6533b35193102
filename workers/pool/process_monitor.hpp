#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "shm/doorbell.hpp"
#include "workers/os/process.hpp"

namespace spawnloader::workers {

/// Starts a process and waits for it on a thread of its own, then rings. So hosts start together, nobody waits for
/// the system to create one, and no wait is limited to 64 handles.
class ProcessMonitor {
 public:
  ProcessMonitor(Command command, std::shared_ptr<const shm::Doorbell> doorbell);
  ProcessMonitor(ProcessMonitor&&) = delete;
  /// Kills the process and waits for it.
  ~ProcessMonitor();

  /// Zero until the process exists.
  std::int64_t id() const noexcept { return id_; }
  /// For a process that has been heard from, which may be before its id has been noted.
  std::int64_t known_id() const noexcept {
    id_.wait(0);
    return id_;
  }
  void kill();
  /// Null while it runs. A failure to start is an exit too.
  const Exit* exit() const noexcept { return exited_ ? &exit_ : nullptr; }

 private:
  void run(const Command& command);

  std::mutex mutex_;
  std::unique_ptr<Process> process_;
  bool killed_ = false;
  std::atomic<std::int64_t> id_ = 0;
  Exit exit_;
  std::atomic<bool> exited_ = false;
  std::thread thread_;
};

}  // namespace spawnloader::workers
