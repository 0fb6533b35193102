#pragma once

#include <optional>

#include "workers/memory/lease_table.hpp"
#include "workers/pool/host_pool.hpp"
#include "workers/pool/prestart_slot.hpp"
#include "workers/pool/process_monitor.hpp"
#include "workers/protocol/channel.hpp"

namespace spawnloader::workers {

class Employer;

/// A worker's place in a crew.
struct Post {
  Employer* employer = nullptr;
  std::size_t worker = 0;
  bool operator==(const Post&) const = default;
};

/// The trainer's end of one host process. The roster's mutex guards it.
struct Host {
  Host(std::shared_ptr<const Recipe> made_from, Command command, Memory& memory,
       const std::shared_ptr<const shm::Doorbell>& service);

  /// Never blocks. The order reaches the host at the next flush.
  void queue(const Order& order) { channel.queue(order); }
  void flush();
  /// Throws shm::Corruption.
  std::optional<Report> receive();
  /// Kills the host. A reason replaces the meaning of its exit status.
  void retire(std::string why = {});
  /// Whether it is free, or will be, and may serve this demand.
  bool suits(const Demand& demand) const;

  std::shared_ptr<const Recipe> recipe;
  std::string program;
  shm::Doorbell doorbell = shm::Doorbell::create();
  Channel channel;
  Ledger ledger;
  Watch watch;  // After the ledger, so that the process has gone when its leases end.

  HostState state = HostState::starting;
  shm::Clock::time_point deadline = shm::never;            ///< When to retire it.
  Post post;                                               ///< Whom it serves, until it has dropped the dataset.
  Post claim;                                              ///< Whom it serves next.
  std::shared_ptr<const shm::Doorbell> employer_doorbell;  ///< Keeps valid the name that was sent in Begin.
  std::unique_ptr<PrestartSlot> prestart_slot;  ///< Held by a prestarted host until it is claimed or retired.
  std::string tag;
  std::string fault;
  bool greeted = false;
  bool warm = false;  ///< Has been idle.
  bool holds_dataset = false;
  bool used = false;
  bool veteran = false;  ///< Had served before its latest Begin.
  bool reusable = true;
  bool replace = false;  ///< Start another if it goes, so that the next iterator finds one warm.
  bool asking = false;   ///< Waits for a Grant.
};

}  // namespace spawnloader::workers
