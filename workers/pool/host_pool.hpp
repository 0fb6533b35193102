#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "shm/doorbell.hpp"
#include "shm/segment.hpp"
#include "workers/os/process.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::workers {

class HostTable;

/// How to start a host.
struct LaunchSpec {
  /// Tried in order until one can serve. The name of the host's channel is added to the arguments.
  std::vector<Command> commands;
  std::string kind;     ///< Hosts of different families, such as Python and C++, live side by side.
  std::string version;  ///< Within a family, a new edition replaces the hosts of the old one.
};

/// Which hosts will do.
struct HostRequirements {
  std::shared_ptr<const LaunchSpec> launch;
  /// Names changes that cannot be undone. A host that has served under a tag serves only that tag.
  std::string tag;
  bool reuse = true;  ///< Otherwise only a host that has never served, and it never serves again.
};

enum class HostState : std::uint8_t { starting, idle, serving, draining, leaving };

/// The trainer's hosts and batch memory. Any thread may use it, but not a forked child.
///
/// One service thread answers hosts while the trainer is busy elsewhere. It sleeps unless there is something to do.
class HostPool {
 public:
  struct Limits {
    shm::Clock::duration stop_timeout = std::chrono::seconds(5);  ///< For a dismissed worker, before it is killed.
    shm::Clock::duration idle_host = std::chrono::minutes(10);
    shm::Clock::duration idle_segment = std::chrono::seconds(10);
    std::size_t prestarted_hosts = usable_cores();     ///< Counted over all pools of this process. See Prestart.
    std::uint64_t host_bytes = typical_host_memory();  ///< The memory that a prestarted host is expected to take.
  };
  struct HostView {
    std::int64_t pid;
    HostState state;
    std::string program;
  };
  struct View {
    std::vector<HostView> hosts;
    std::size_t capacity;  ///< Bytes of batch memory.
    std::size_t used;
  };

  HostPool() : HostPool(Limits()) {}
  explicit HostPool(Limits limits);
  HostPool(HostPool&&) = delete;
  /// Kills every host. Blocks stay valid, and crews that are left report their workers' deaths.
  ~HostPool();

  /// Starts hosts in the background until this many are available. It has no limit, so call it only for workers that
  /// are about to be used.
  void reserve(const HostRequirements& requirements, std::size_t count);
  /// Frees idle memory and ends the hosts that nobody employs. False if some are still leaving at the deadline.
  bool release_idle(shm::Clock::time_point deadline = shm::never);
  /// Dismisses every worker, gives them until the deadline to drop their datasets, and kills every host.
  void close(shm::Clock::time_point deadline);
  View view() const;
  /// The segment of batch memory that holds this address, if any.
  std::shared_ptr<const shm::Segment> segment_at(const std::byte* address) const;

 private:
  friend class WorkerGroup;
  friend class Prestart;

  std::shared_ptr<HostTable> table_;
  std::thread service_;
};

/// Starts hosts for a loader before it is iterated, and has those that retire replaced, for as long as it exists.
///
/// Until an iterator takes them, such hosts are limited over all pools of the process: one for each core, and no more
/// than fit in three quarters of the free memory. An iterator starts the rest of its workers itself.
class Prestart {
 public:
  Prestart(HostPool& pool, HostRequirements requirements, std::size_t count);
  Prestart(Prestart&&) = delete;
  /// Kills the prestarted hosts that no other Prestart needs. Hosts that have served stay warm.
  ~Prestart();

  const HostRequirements& requirements() const noexcept { return requirements_; }
  std::size_t count() const noexcept { return count_; }

 private:
  std::shared_ptr<HostTable> table_;
  HostRequirements requirements_;
  std::size_t count_;
};

}  // namespace spawnloader::workers
