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

// What a trainer and a host say to each other. Payloads mean something only to the layer above.
//
//   host     Hello Idle       Accepted        Request       Result      Dropped Idle
//   trainer             Begin          Task           Grant        End
//                       '------------------- one term of service ----------------'
//
// A host is sent Begin only while it is idle, and tasks only once it has accepted, so no message can reach the wrong
// iterator. Every Task gets exactly one Result, in order. A host that will not serve again exits instead of replying.
namespace spawnloader::workers {

inline constexpr std::uint64_t protocol_version = 1;

/// Never reused within a crew.
using TaskNumber = std::uint64_t;

/// A block, or part of one.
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
  std::string segment_name;  ///< In every lease, because a Grant overtakes the Tasks that were sent before it.
  std::size_t segment_size = 0;
  static auto fields(auto& self) { return std::tie(self.piece, self.segment_name, self.segment_size); }
};

struct Signal {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct Begin {
  std::string doorbell;  ///< Wakes the thread that iterates.
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.doorbell, self.payload); }
};
struct Task {
  TaskNumber number = 0;
  std::string payload;
  std::vector<Lease> leases;  ///< A guess at what the batch needs, so that the worker seldom has to ask.
  static auto fields(auto& self) { return std::tie(self.number, self.payload, self.leases); }
};
/// Answers a Request, with a lease or with the reason why there is none.
struct Grant {
  Lease lease;
  std::string refusal;
  static auto fields(auto& self) { return std::tie(self.lease, self.refusal); }
  static Grant refuse(std::string why);
};
/// A persistent worker's next epoch.
struct BeginEpoch {
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.payload); }
};
struct End : Signal {};
/// The segment is gone, and its memory is freed once every host has unmapped it.
struct Forget {
  shm::SegmentId segment = 0;
  static auto fields(auto& self) { return std::tie(self.segment); }
};
using TrainerMessage = std::variant<Begin, Task, Grant, BeginEpoch, End, Forget>;

enum class Outcome : std::uint8_t {
  batch,
  error,
  exhausted,  ///< An iterable dataset has no more for this worker.
  skipped,    ///< The task came after that, or after the order to end.
  count
};

struct Hello : Signal {};
struct Idle : Signal {};
struct Accepted : Signal {};
struct LeaseRequest {
  std::size_t size = 0;
  static auto fields(auto& self) { return std::tie(self.size); }
};
/// Ends the task's leases. Whatever is neither delivered nor kept is free.
struct Result {
  TaskNumber number = 0;
  Outcome outcome = Outcome::skipped;
  std::string payload;
  std::vector<Piece> delivered;
  std::vector<Piece> kept;          ///< Still referenced in the worker, until it sends Release.
  std::vector<std::size_t> needed;  ///< The sizes of the blocks that the task used.
  Timings timings;                  ///< Since the last Result.
  static auto fields(auto& self) {
    return std::tie(self.number, self.outcome, self.payload, self.delivered, self.kept, self.needed, self.timings);
  }
};
struct Release {
  Piece piece;
  static auto fields(auto& self) { return std::tie(self.piece); }
};
/// Output, a warning or a log record.
struct Note {
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.payload); }
};
/// The dataset is gone, and its files are closed.
struct Dropped : Signal {};
using HostMessage = std::variant<Hello, Idle, Accepted, LeaseRequest, Result, Release, Note, Dropped>;

void encode(const TrainerMessage& message, std::string& out);
void encode(const HostMessage& message, std::string& out);
/// These throw shm::Corruption.
TrainerMessage decode_trainer_message(std::string_view bytes);
HostMessage decode_host_message(std::string_view bytes);

}  // namespace spawnloader::workers
