#pragma once

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <set>

#include "workers/pool/host.hpp"

namespace spawnloader::workers {

/// A crew, as the roster sees it. The roster's mutex is held in every call.
class HostOwner {
 public:
  /// The claimed host is idle: send it Begin.
  virtual void on_idle(std::size_t worker, Host& host) = 0;
  /// Accepted, Request, Note or Dropped. May throw shm::Corruption, as may on_result.
  virtual void on_message(std::size_t worker, HostMessage message) = 0;
  virtual void on_result(std::size_t worker, Result result, std::vector<Block> blocks) = 0;
  /// `blameless` if another host can be expected to do better at starting.
  virtual void on_exit(std::size_t worker, const Host& host, const Exit& exit, bool retryable) = 0;
  /// Memory may have come free.
  virtual void on_tick() = 0;

 protected:
  HostOwner() = default;
  ~HostOwner() = default;
};

void require_command(const HostRequirements& requirements);

/// Every host, what it is doing and for whom. Hold `mutex` for each call.
class HostTable {
 public:
  explicit HostTable(HostPool::Limits limits) : limits_(limits) {}

  void add(HostOwner& owner) { owners_.insert(&owner); }
  void remove(HostOwner& owner);
  void add(const Prestart& prestart);
  void remove(const Prestart& prestart);

  /// Claims a host, starting one if none suits. Follow with begin_if_idle. Throws std::system_error.
  Host& acquire(const HostRequirements& requirements, WorkerRef worker);
  void begin_if_idle(Host& host);
  /// Withdraws a claim, or ends a term of service. True if a Dropped or an exit will follow.
  bool release(Host& host, WorkerRef worker);
  void reserve(const HostRequirements& requirements, std::size_t count);
  /// Raises the number of idle hosts that are kept, so that a few crews of this size can take turns.
  void expect_group(std::size_t workers);
  /// Frees idle memory and retires the hosts that nobody wants. True if some host is on its way out.
  bool release_idle();
  /// Ends every term of service and starts no more hosts.
  void close();

  void forget_removed_segments();
  /// Handles whatever the host has sent.
  void read_messages(Host& host);
  /// The service thread's work. Returns when it is next needed, short of a ring.
  shm::Clock::time_point tick();
  /// Checks the condition after each tick. False at the deadline.
  bool wait_until(std::unique_lock<std::mutex>& lock, shm::Clock::time_point deadline, const auto& condition) {
    // In slices, because some libraries overflow when they convert a far deadline to the system's clock.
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
  void start_ahead(const std::shared_ptr<const LaunchSpec>& launch, std::size_t count);
  std::size_t count_available(const HostRequirements& requirements) const;
  void retire_other_versions(const LaunchSpec& launch);
  void retire_surplus();
  void handle(Host& host, HostMessage message);
  void become_idle(Host& host);
  void handle_exit(Host& host);

  HostPool::Limits limits_;
  std::set<HostOwner*> owners_;
  std::set<const Prestart*> prestarts_;
  std::set<std::string> broken_programs_;
  std::size_t max_idle_ = 0;
};

}  // namespace spawnloader::workers
