// Declares the messages between a trainer and a host. Their payloads are opaque here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "shm/pool.hpp"
#include "workers/protocol/timings.hpp"

// The messages come in this order:
//
//   host     Hello Idle       Accepted      LeaseRequest       Result     Dropped Idle
//   trainer             Begin          Task              Grant        End
//                       '-------------------- one iterator ---------------------'
//
// A host is sent Begin only while it is idle, and tasks only once it has accepted, so no message can reach the wrong
// iterator. Every Task gets exactly one Result, in order. A host that will not serve again exits instead of replying.
namespace spawnloader::workers {

inline constexpr std::uint64_t protocol_version = 1;

/// Identifies a task, which is the request for one batch. A worker group never reuses a number.
using TaskNumber = std::uint64_t;

/// A block, or a part of one.
struct Piece {
  shm::SegmentId segment = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
  static auto fields(auto& self) { return std::tie(self.segment, self.offset, self.size); }
  auto operator<=>(const Piece&) const = default;
};

/// A block that a worker may write until it answers the task.
struct Lease {
  Piece piece;
  /// Every lease repeats the name, because a worker handles a Grant before the Tasks that it has queued.
  std::string segment_name;
  std::size_t segment_size = 0;
  static auto fields(auto& self) { return std::tie(self.piece, self.segment_name, self.segment_size); }
};

/// The base of the messages that have no fields.
struct Signal {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

/// Asks an idle host to serve an iterator.
struct Begin {
  std::string doorbell;  ///< The name of the doorbell that wakes the thread that iterates.
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.doorbell, self.payload); }
};
struct Task {
  TaskNumber number = 0;
  std::string payload;
  /// An estimate of the blocks that the batch needs, so that the worker seldom has to ask.
  std::vector<Lease> leases;
  static auto fields(auto& self) { return std::tie(self.number, self.payload, self.leases); }
};
/// Answers a LeaseRequest, with a lease or with the reason why there is none.
struct Grant {
  Lease lease;
  std::string refusal;
  bool lacks_descriptors = false;  ///< The refusal is for want of a descriptor, and not of memory.
  static auto fields(auto& self) { return std::tie(self.lease, self.refusal, self.lacks_descriptors); }
  static Grant refuse(std::string why);
};
/// Starts a persistent worker's next epoch.
struct BeginEpoch {
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.payload); }
};
/// Tells a worker that its iterator is finished.
struct End : Signal {};
/// Tells a host to unmap a segment that the pool has removed. Its memory is freed once every host has done so.
struct Forget {
  shm::SegmentId segment = 0;
  static auto fields(auto& self) { return std::tie(self.segment); }
};
/// Asks a host that has not served yet to import something while it waits. It comes before Begin, and gets no answer.
struct Preload {
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.payload); }
};
using TrainerMessage = std::variant<Begin, Task, Grant, BeginEpoch, End, Forget, Preload>;

enum class Outcome : std::uint8_t {
  batch,
  error,
  exhausted,  ///< An iterable dataset has no more samples for this worker.
  skipped,    ///< The task was not run, because the dataset was exhausted or the worker was told to stop.
  count
};

struct Hello : Signal {};
struct Idle : Signal {};
struct Accepted : Signal {};
/// Asks for a block when the task's leases are too small.
struct LeaseRequest {
  std::size_t size = 0;
  static auto fields(auto& self) { return std::tie(self.size); }
};
/// Answers a task and ends its leases. Leased memory that is neither delivered nor kept is freed.
struct Result {
  TaskNumber number = 0;
  Outcome outcome = Outcome::skipped;
  std::string payload;
  std::vector<Piece> delivered;
  std::vector<Piece> kept;          ///< The worker still refers to these, and will send Release for each.
  std::vector<std::size_t> needed;  ///< The sizes of the blocks that the task used.
  Timings timings;                  ///< Covers the time since the previous Result.
  static auto fields(auto& self) {
    return std::tie(self.number, self.outcome, self.payload, self.delivered, self.kept, self.needed, self.timings);
  }
};
struct Release {
  Piece piece;
  static auto fields(auto& self) { return std::tie(self.piece); }
};
/// Carries a worker's printed output, a warning or a log record.
struct Note {
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.payload); }
};
/// Says that the worker has destroyed its dataset and closed its files.
struct Dropped : Signal {};
using HostMessage = std::variant<Hello, Idle, Accepted, LeaseRequest, Result, Release, Note, Dropped>;

void encode(const TrainerMessage& message, std::string& out);
void encode(const HostMessage& message, std::string& out);
/// The decoders throw shm::Corruption for an invalid message.
TrainerMessage decode_trainer_message(std::string_view bytes);
HostMessage decode_host_message(std::string_view bytes);

}  // namespace spawnloader::workers
