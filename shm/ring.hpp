// Declares the ring, a lock-free byte stream in shared memory with one writer and one reader.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

namespace spawnloader::shm {

/// Thrown when data from another process fails validation.
class Corruption : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The counters of a ring, which lie in shared memory. All zeros is an empty ring.
///
/// There is no lock, so either side may die at any point. A side that is about to sleep sets its flag and checks the
/// other's position again. The other side advances its position, and then clears the flag and rings a doorbell. Both
/// steps are sequentially consistent, so at least one side sees the other's write and no wake-up is lost.
struct RingState {
  // Each side writes to a cache line of its own.
  alignas(64) std::atomic<std::uint64_t> written;
  std::atomic<std::uint32_t> writer_asleep;
  alignas(64) std::atomic<std::uint64_t> read;
  std::atomic<std::uint32_t> reader_asleep;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

class RingWriter {
 public:
  RingWriter(RingState& state, std::span<std::byte> buffer) noexcept
      : state_(&state), buffer_(buffer), position_(state.written) {}

  /// Writes as much as fits and returns how much that was.
  std::size_t write(std::span<const std::byte> bytes);
  /// Asks to be woken when there is room. Returns false if there already is room.
  bool sleep_until_room();
  /// Returns whether the reader has asked to be woken, and clears its request.
  bool take_wake_request() noexcept;

 private:
  std::size_t room() const;

  RingState* state_;
  std::span<std::byte> buffer_;
  std::uint64_t position_;
};

class RingReader {
 public:
  RingReader(RingState& state, std::span<const std::byte> buffer) noexcept : state_(&state), buffer_(buffer) {}

  /// Appends everything that has arrived and returns how much that was.
  std::size_t read(std::string& out);
  std::size_t available() const;
  /// Asks to be woken when bytes arrive. Returns false if some have already arrived.
  bool sleep_until_bytes();
  /// Withdraws the request to be woken, which saves the writer a system call.
  void wake_up() noexcept;
  /// Returns whether the writer has asked to be woken, and clears its request.
  bool take_wake_request() noexcept;

 private:
  RingState* state_;
  std::span<const std::byte> buffer_;
  std::uint64_t position_ = 0;
};

}  // namespace spawnloader::shm
