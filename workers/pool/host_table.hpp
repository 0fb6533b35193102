// Declares the table of a pool's hosts, which assigns them to worker groups and tracks their states.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <set>

#include "workers/pool/host.hpp"

namespace spawnloader::workers {

/// The callbacks by which the host table informs a worker group. The table's mutex is held in every call.
class HostOwner {
 public:
  /// Called when a claimed host is idle. The owner must send it Begin.
  virtual void on_idle(std::size_t worker, Host& host) = 0;
  /// Called for Accepted, LeaseRequest, Note and Dropped. It may throw shm::Corruption, as may on_result().
  virtual void on_message(std::size_t worker, HostMessage message) = 0;
  virtual void on_result(std::size_t worker, Result result, std::vector<Block> blocks) = 0;
  /// Called when a host has exited. `retryable` is true if another host can be expected to start successfully.
  virtual void on_exit(std::size_t worker, const Host& host, const Exit& exit, bool retryable) = 0;
  /// Called after each round of the service thread, when memory or hosts may have been freed. Returns when it needs
  /// the next call at the latest.
  virtual shm::Clock::time_point on_tick() = 0;
  /// Called when another group lacks a host. The owner releases this worker's if it will never have work again.
  virtual void release_if_finished(std::size_t worker) = 0;

 protected:
  HostOwner() = default;
  ~HostOwner() = default;
};

void require_command(const HostRequirements& requirements);

/// Lists every host with its state and its owner. Hold `mutex` for each call.
class HostTable {
 public:
  explicit HostTable(HostPool::Limits limits) : limits_(limits) {}

  void add(HostOwner& owner) { owners_.insert(&owner); }
  void remove(HostOwner& owner);
  void add(const Prestart& prestart);
  void remove(const Prestart& prestart);

  /// Claims a suitable host, and starts one if there is none. Call begin_if_idle() next. Throws std::system_error.
  Host& acquire(const HostRequirements& requirements, WorkerRef worker);
  /// Returns whether acquire() could take a host that has served before, and so has nothing to import.
  bool has_used_host(const HostRequirements& requirements) const;
  /// Returns whether acquire() could take a host without starting one.
  bool has_host(const HostRequirements& requirements) const;
  /// Frees a host whose worker has nothing left to do, unless a host that has served is free already.
  void reclaim_one(const HostRequirements& requirements, const HostOwner& asking);
  /// Returns how many suitable hosts other groups will give back after their epochs.
  std::size_t count_returning(const HostRequirements& requirements, const HostOwner* asking = nullptr) const;
  void begin_if_idle(Host& host);
  /// Withdraws the worker's claim, or tells the host to stop serving. Returns true if Dropped or an exit will follow.
  bool release(Host& host, WorkerRef worker);
  void reserve(const HostRequirements& requirements, std::size_t count);
  void replenish();
  /// Raises the number of idle hosts that are kept, so that a few groups of this size can take turns.
  void expect_group(std::size_t workers);
  /// Frees idle memory and retires the hosts that no group uses. Returns true if some host has yet to exit.
  bool release_idle();
  /// Stops every worker, and prevents new hosts from starting.
  void close();

  void forget_removed_segments();
  /// Reads and handles every message that the host has sent.
  void read_messages(Host& host);
  /// Does one round of the service thread's work. Returns when the next is due, unless the doorbell rings earlier.
  shm::Clock::time_point tick();
  /// Waits until the condition, checked after each tick, is true. Returns false at the deadline.
  bool wait_until(std::unique_lock<std::mutex>& lock, shm::Clock::time_point deadline, const auto& condition) {
    // It waits an hour at a time, because some standard libraries overflow when they convert a distant deadline.
    while (!condition()) {
      const auto now = shm::Clock::now();
      if (now >= deadline) return false;
      ticked.wait_until(lock, std::min(deadline, now + std::chrono::hours(1)));
    }
    return true;
  }

  std::mutex mutex;
  std::condition_variable ticked;
  const std::shared_ptr<const shm::Doorbell> doorbell = std::make_shared<shm::Doorbell>(shm::Doorbell::create());
  BatchMemory memory{doorbell};
  std::list<Host> hosts;
  bool closed = false;

 private:
  Host& start(const std::shared_ptr<const LaunchSpec>& launch);
  /// Starts up to `count` hosts, as far as the limits on prestarted hosts allow.
  void start_ahead(const HostRequirements& requirements, std::size_t count, std::size_t per_core = 1);
  void continue_light_prestarts();
  /// Counts the suitable hosts that are free, or will be after their epochs.
  std::size_t count_available(const HostRequirements& requirements) const;
  bool is_needed_by_a_prestart(const Host& host) const;
  void retire_other_versions(const LaunchSpec& launch);
  void handle_deadline(Host& host) const;
  void retire_surplus();
  void retire_needless_prestarts();
  void handle(Host& host, HostMessage message);
  void become_idle(Host& host);
  void handle_exit(Host& host);

  HostPool::Limits limits_;
  std::set<HostOwner*> owners_;
  std::set<const Prestart*> prestarts_;
  std::set<std::string> broken_programs_;
  std::size_t max_idle_ = 0;
  std::uint64_t results_ = 0;
};

}  // namespace spawnloader::workers
