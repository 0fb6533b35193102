// Declares the blocking connection through which a host talks to its trainer.
#pragma once

#include <memory>
#include <string>

#include "workers/protocol/messages.hpp"
#include "workers/protocol/status.hpp"

namespace spawnloader::workers {

/// A host's end of its channel. Its waits have no deadline, because become_host() ends the process with the trainer.
class Connection {
 public:
  /// Opens the channel and sends Hello.
  explicit Connection(const std::string& channel);
  Connection(Connection&&) = delete;
  ~Connection();

  /// Any thread may call it. It waits while the ring is full.
  void send(const HostMessage& message);
  /// Waits for the next message. Only one thread may call it.
  TrainerMessage receive();
  /// Waits for the answer to a LeaseRequest. Other messages that arrive first are kept for receive().
  Grant receive_grant();
  /// Sets the doorbell that is rung for each Result from now on. An empty name means none.
  void wake_on_result(const std::string& doorbell);

  /// Makes the trainer's service thread look at this host's status.
  void wake_service() const;

  Status& status() const noexcept;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace spawnloader::workers
