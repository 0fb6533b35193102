#pragma once

#include <optional>

#include "workers/memory/lease_table.hpp"
#include "workers/pool/host_pool.hpp"
#include "workers/pool/prestart_slot.hpp"
#include "workers/pool/process_monitor.hpp"
#include "workers/protocol/channel.hpp"

namespace spawnloader::workers {

class HostOwner;

/// A worker's place in a crew.
struct WorkerRef {
  HostOwner* owner = nullptr;
  std::size_t worker = 0;
  bool operator==(const WorkerRef&) const = default;
};

/// The trainer's end of one host process. The roster's mutex guards it.
struct Host {
  Host(std::shared_ptr<const LaunchSpec> spec, Command command, BatchMemory& memory,
       const std::shared_ptr<const shm::Doorbell>& service);

  /// Never blocks. The order reaches the host at the next flush.
  void queue(const TrainerMessage& message) { channel.queue(message); }
  void flush();
  /// Throws shm::Corruption.
  std::optional<HostMessage> receive();
  /// Kills the host. A reason replaces the meaning of its exit status.
  void retire(std::string why = {});
  /// Whether it is free, or will be, and may serve this demand.
  bool suits(const HostRequirements& requirements) const;

  std::shared_ptr<const LaunchSpec> launch;
  std::string program;
  shm::Doorbell doorbell = shm::Doorbell::create();
  Channel channel;
  LeaseTable leases;
  ProcessMonitor monitor;  // After the ledger, so that the process has gone when its leases end.

  HostState state = HostState::starting;
  shm::Clock::time_point deadline = shm::never;         ///< When to retire it.
  WorkerRef current;                                    ///< Whom it serves, until it has dropped the dataset.
  WorkerRef claim;                                      ///< Whom it serves next.
  std::shared_ptr<const shm::Doorbell> owner_doorbell;  ///< Keeps valid the name that was sent in Begin.
  std::unique_ptr<PrestartSlot> prestart_slot;          ///< Held by a prestarted host until it is claimed or retired.
  std::string tag;
  std::string fault;
  bool sent_hello = false;
  bool warm = false;  ///< Has been idle.
  bool holds_dataset = false;
  bool used = false;
  bool served_before = false;  ///< Had served before its latest Begin.
  bool reusable = true;
  bool replace_on_exit = false;  ///< Start another if it goes, so that the next iterator finds one warm.
  bool awaits_grant = false;     ///< Waits for a Grant.
};

}  // namespace spawnloader::workers
