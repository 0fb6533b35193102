// Declares the thread that starts one process and waits for its exit.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "shm/doorbell.hpp"
#include "workers/os/process.hpp"

namespace spawnloader::workers {

/// Starts a process on a thread of its own, waits for it there, and then rings the doorbell. Hosts therefore start in
/// parallel, no caller waits while one is created, and the Windows limit of 64 handles in a wait does not apply.
class ProcessMonitor {
 public:
  ProcessMonitor(Command command, std::shared_ptr<const shm::Doorbell> doorbell);
  ProcessMonitor(ProcessMonitor&&) = delete;
  /// Kills the process and waits for it.
  ~ProcessMonitor();

  /// Returns zero until the process exists.
  std::int64_t id() const noexcept { return id_; }
  /// Waits until the id has been stored. Use it for a process that has sent a message, which can arrive before that.
  std::int64_t known_id() const noexcept {
    id_.wait(0);
    return id_;
  }
  void kill();
  /// Returns null while the process runs. A failure to start counts as an exit.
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
