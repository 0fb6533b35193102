// Declares the pool that starts host processes, keeps them warm between iterators and owns the batch memory.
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

/// Says how to start a host.
struct LaunchSpec {
  /// The commands are tried in order until one works. The name of the host's channel is added to the arguments.
  std::vector<Command> commands;
  std::string kind;     ///< Hosts of different kinds, such as Python and native, coexist.
  std::string version;  ///< Asking for a new version retires the idle hosts of the same kind.
};

inline bool are_alike(const LaunchSpec& one, const LaunchSpec& other) noexcept {
  return one.kind == other.kind && one.version == other.version;
}

/// Says which hosts may serve an iterator.
struct HostRequirements {
  std::shared_ptr<const LaunchSpec> launch;
  bool reuse = true;        ///< If false, the host must be new, and it is retired afterwards.
  bool persistent = false;  ///< If true, the iterator keeps its hosts after its epoch, so no other can count on them.
  std::uint64_t host_bytes = 0;  ///< The memory that a new host is expected to take, or zero for the usual amount.
};

/// Returns how many new hosts may start at once for an iterator: one for each core, as far as they fit in memory.
std::size_t most_starting(const HostRequirements& requirements);

/// A draining host has been told to stop and is finishing its sample or resetting. A leaving host has been killed.
enum class HostState : std::uint8_t { starting, idle, serving, draining, leaving };

/// The trainer's hosts and batch memory. Any thread may use it, but not a forked child.
///
/// One service thread answers hosts while the trainer is busy elsewhere. It sleeps unless there is something to do.
class HostPool {
 public:
  struct Limits {
    /// How long a stopped worker may take to finish its sample before it is killed. Imports extend it.
    shm::Clock::duration stop_timeout = std::chrono::seconds(5);
    /// An idle host stays longer only if it has served, a Prestart needs it, and other hosts still make batches.
    shm::Clock::duration idle_host = std::chrono::minutes(10);
    shm::Clock::duration idle_segment = std::chrono::seconds(10);
    /// The limit on prestarted hosts, counted over all pools of this process.
    std::size_t prestarted_hosts = usable_cores();
    std::uint64_t host_bytes = typical_host_memory();  ///< The usual memory of a prestarted host.
  };
  struct HostView {
    std::int64_t pid;
    HostState state;
    std::string program;
  };
  struct View {
    std::vector<HostView> hosts;
    std::size_t capacity;  ///< The size of the batch memory, in bytes.
    std::size_t used;
  };

  HostPool() : HostPool(Limits()) {}
  explicit HostPool(Limits limits);
  HostPool(HostPool&&) = delete;
  /// Kills every host. Blocks stay valid, and the remaining groups report that their workers died.
  ~HostPool();

  /// Starts hosts in the background until this many are free, or will be after their epochs. It has no limit, so call
  /// it only for workers that are about to be used.
  void reserve(const HostRequirements& requirements, std::size_t count);
  /// Starts the hosts that each Prestart lacks, now that persistent workers may have taken some for good.
  void replenish();
  /// Sends Preload to each prestarted host that no iterator has taken.
  void preload(const std::string& payload);
  /// Frees idle memory and ends the hosts that no group uses. Returns false if some have not exited by the deadline.
  bool release_idle(shm::Clock::time_point deadline = shm::never);
  /// Stops every worker, gives them until the deadline to drop their datasets, and then kills every host.
  void close(shm::Clock::time_point deadline);
  View view() const;
  /// Returns the segment of batch memory that contains this address, or null.
  std::shared_ptr<const shm::Segment> segment_at(const std::byte* address) const;

 private:
  friend class WorkerGroup;
  friend class Prestart;

  std::shared_ptr<HostTable> table_;
  std::thread service_;
};

/// Starts hosts for a loader before it is iterated. While it exists, hosts that retire are also replaced.
///
/// Until an iterator takes them, such hosts are limited over all pools of the process: one for each core, and no more
/// than fit in three quarters of the free memory. An iterator starts the rest of its workers itself.
///
/// Light hosts import little. If four for each core are enough for the loader, the rest follow as others become ready.
class Prestart {
 public:
  Prestart(HostPool& pool, HostRequirements requirements, std::size_t count, bool is_light = false);
  Prestart(Prestart&&) = delete;
  /// Kills the prestarted hosts that no other Prestart needs. Hosts that have served stay warm.
  ~Prestart();

  const HostRequirements& requirements() const noexcept { return requirements_; }
  std::size_t count() const noexcept { return count_; }
  bool is_light() const noexcept { return is_light_; }

 private:
  std::shared_ptr<HostTable> table_;
  HostRequirements requirements_;
  std::size_t count_;
  bool is_light_;
};

}  // namespace spawnloader::workers
