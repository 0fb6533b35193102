// Declares what the trainer keeps for each host process.
#pragma once

#include <optional>

#include "workers/memory/lease_table.hpp"
#include "workers/pool/host_pool.hpp"
#include "workers/pool/prestart_slot.hpp"
#include "workers/pool/process_monitor.hpp"
#include "workers/protocol/channel.hpp"

namespace spawnloader::workers {

class HostOwner;

/// Identifies one worker of one group. A null owner means none.
struct WorkerRef {
  HostOwner* owner = nullptr;
  std::size_t worker = 0;
  bool operator==(const WorkerRef&) const = default;
};

/// The trainer's end of one host process. The host table's mutex guards it.
struct Host {
  Host(std::shared_ptr<const LaunchSpec> spec, Command command, BatchMemory& memory,
       const std::shared_ptr<const shm::Doorbell>& service);

  /// Never blocks. The message reaches the host at the next flush().
  void queue(const TrainerMessage& message) { channel.queue(message); }
  void flush();
  /// Returns the host's next message, if any. Throws shm::Corruption.
  std::optional<HostMessage> receive();
  /// Kills the host. A reason, if given, replaces the description of its exit status.
  void retire(std::string why = {});
  /// Returns whether the host has imported anything since the last call.
  bool has_advanced();
  /// Returns whether the host is free, or soon will be, and meets the requirements.
  bool suits(const HostRequirements& requirements) const;
  /// Returns whether a worker holds the host, and it can be expected to meet the requirements after that one's epoch.
  bool will_suit(const HostRequirements& requirements) const;

  std::shared_ptr<const LaunchSpec> launch;
  std::string program;
  shm::Doorbell doorbell = shm::Doorbell::create();
  Channel channel;
  LeaseTable leases;
  ProcessMonitor monitor;  // Declared after `leases`, so that the process has exited before they are freed.

  HostState state = HostState::starting;
  shm::Clock::time_point deadline = shm::never;         ///< The host is retired at this time.
  shm::Clock::time_point released;                      ///< When its latest worker was told to stop.
  WorkerRef current;                                    ///< The worker that it runs, until it has dropped the dataset.
  WorkerRef claim;                                      ///< The worker that it will run once it is idle.
  std::shared_ptr<const shm::Doorbell> owner_doorbell;  ///< Keeps alive the doorbell whose name was sent in Begin.
  std::unique_ptr<PrestartSlot> prestart_slot;          ///< Held by a prestarted host until it is claimed or retired.
  std::string fault;
  std::uint64_t seen_progress = 0;
  std::uint64_t seen_results = 0;  ///< The table's count of results when this host's idle time began.
  bool returns = false;            ///< Its latest worker gives it back after one epoch.
  bool sent_hello = false;
  bool warm = false;  ///< It has finished starting and has been idle at least once.
  bool holds_dataset = false;
  bool used = false;
  bool served_before = false;  ///< It had served another iterator before its latest Begin.
  bool reusable = true;
  bool replace_on_exit = false;  ///< If it exits, another host is prestarted for the next iterator.
  bool awaits_grant = false;     ///< It has sent a LeaseRequest that is not answered yet.
};

}  // namespace spawnloader::workers
