// Sends and receives whole messages over the rings between a trainer and one host.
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
  /// Creates the trainer's end, and stores the names of the two doorbells where the host can read them.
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
  /// Moves queued bytes into the ring. If they do not all fit, it asks to be woken when there is room and returns
  /// false.
  bool flush();
  /// Returns the next whole message, if one has arrived. It is valid until the next call.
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
