#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "shm/ring.hpp"
#include "shm/segment.hpp"
#include "workers/protocol/messages.hpp"
#include "workers/protocol/status.hpp"

namespace spawnloader::workers {

/// One end of the segment that a trainer shares with one host: a ring each way, and the host's status.
/// It frames messages of any size and never blocks. Sending and receiving may be on different threads.
class Channel {
 public:
  /// The trainer's end, which tells the host the names of the two doorbells.
  static Channel create(const std::string& host_doorbell, const std::string& service_doorbell);
  static Channel open(const std::string& name);

  const std::string& name() const noexcept { return segment_.name(); }
  std::string host_doorbell() const;
  std::string service_doorbell() const;
  Status& status() const noexcept;

  template <class Message>
  void queue(const Message& message) {
    const std::size_t start = outbox_.size();
    try {
      outbox_.append(sizeof(std::uint64_t), '\0');
      encode(message, outbox_);
    } catch (...) {
      outbox_.resize(start);
      throw;
    }
    seal(start);
  }
  /// Moves queued bytes into the ring. If some are left it returns false, having asked to be woken for room.
  bool flush();
  /// The next whole message, valid until the next call.
  std::optional<std::string_view> receive();

  shm::RingWriter& writer() noexcept { return writer_; }
  shm::RingReader& reader() noexcept { return reader_; }

 private:
  struct Page;
  Channel(shm::Segment segment, bool trainer);
  static Page& page(const shm::Segment& segment) noexcept;
  void seal(std::size_t start) noexcept;
  std::optional<std::string_view> take_message() noexcept;

  shm::Segment segment_;
  shm::RingWriter writer_;
  shm::RingReader reader_;
  std::string outbox_;
  std::size_t sent_ = 0;
  std::string inbox_;
  std::size_t taken_ = 0;
};

}  // namespace spawnloader::workers
