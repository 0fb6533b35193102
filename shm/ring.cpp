// Implements the reading and the writing end of a ring.
#include "shm/ring.hpp"

#include <algorithm>
#include <cstring>

namespace spawnloader::shm {
namespace {

// Each side trusts only its own position, and checks the other's against it.
std::size_t distance(std::uint64_t read, std::uint64_t written, std::size_t capacity) {
  if (written - read > capacity) throw Corruption("a ring's positions are further apart than its size");
  return static_cast<std::size_t>(written - read);
}

// The load comes first so that the usual case, where nobody sleeps, does not write to the other side's cache line.
bool take(std::atomic<std::uint32_t>& flag) noexcept { return flag.load() != 0 && flag.exchange(0) != 0; }

}  // namespace

std::size_t RingWriter::room() const { return buffer_.size() - distance(state_->read, position_, buffer_.size()); }

std::size_t RingWriter::write(std::span<const std::byte> bytes) {
  const std::size_t count = std::min(bytes.size(), room());
  if (count == 0) return 0;
  const std::size_t start = position_ % buffer_.size();
  const std::size_t first = std::min(count, buffer_.size() - start);
  std::memcpy(buffer_.data() + start, bytes.data(), first);
  std::memcpy(buffer_.data(), bytes.data() + first, count - first);
  position_ += count;
  state_->written = position_;
  return count;
}

bool RingWriter::sleep_until_room() {
  state_->writer_asleep = 1;
  return room() == 0;
}

bool RingWriter::take_wake_request() noexcept { return take(state_->reader_asleep); }

std::size_t RingReader::available() const { return distance(position_, state_->written, buffer_.size()); }

std::size_t RingReader::read(std::string& out) {
  const std::size_t count = available();
  if (count == 0) return 0;
  const auto* text = reinterpret_cast<const char*>(buffer_.data());
  const std::size_t start = position_ % buffer_.size();
  const std::size_t first = std::min(count, buffer_.size() - start);
  out.reserve(out.size() + count);  // Reserving first means that both parts are appended or neither is.
  out.append(text + start, first).append(text, count - first);
  position_ += count;
  state_->read = position_;
  return count;
}

bool RingReader::sleep_until_bytes() {
  state_->reader_asleep = 1;
  return state_->written == position_;
}

void RingReader::wake_up() noexcept { take(state_->reader_asleep); }

bool RingReader::take_wake_request() noexcept { return take(state_->writer_asleep); }

}  // namespace spawnloader::shm
