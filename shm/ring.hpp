#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

namespace spawnloader::shm {

/// Another process wrote something that cannot be right.
class Corruption : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The shared part of a ring: a byte stream from one writer to one reader. All zeros is an empty ring.
///
/// There is no lock, so either side may die at any point. A side that is about to sleep raises its flag and looks
/// again; the other side, having moved its own position, takes the flag and rings a doorbell. Both steps are
/// sequentially consistent, so at least one of the two sees the other.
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
  /// Asks to be woken when there is room. False if there already is.
  bool sleep_until_room();
  /// True, once, if the reader has asked to be woken.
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
  /// Asks to be woken when bytes arrive. False if some already have.
  bool sleep_until_bytes();
  /// Withdraws that request, which saves the writer a system call.
  void wake_up() noexcept;
  /// True, once, if the writer has asked to be woken.
  bool take_wake_request() noexcept;

 private:
  RingState* state_;
  std::span<const std::byte> buffer_;
  std::uint64_t position_ = 0;
};

}  // namespace spawnloader::shm
