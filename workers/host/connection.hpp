#pragma once

#include <memory>
#include <string>

#include "workers/protocol/messages.hpp"
#include "workers/protocol/status.hpp"

namespace spawnloader::workers {

/// A host's end of its channel. Its waits have no deadline, because become_host() ends the process with the trainer.
class Connection {
 public:
  /// Says Hello.
  explicit Connection(const std::string& channel);
  Connection(Connection&&) = delete;
  ~Connection();

  /// From any thread. Waits while the ring is full.
  void send(const HostMessage& message);
  /// From one thread.
  TrainerMessage receive();
  /// Waits for the answer to a Request. Orders that arrive first are kept for receive().
  Grant receive_grant();
  /// Results ring this doorbell from now on, or none if the name is empty.
  void wake_on_result(const std::string& doorbell);

  Status& status() const noexcept;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace spawnloader::workers
