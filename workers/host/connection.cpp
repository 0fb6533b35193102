// Implements a host's waits for messages and for room in its ring.
#include "workers/host/connection.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "shm/doorbell.hpp"
#include "workers/protocol/channel.hpp"
#include "workers/protocol/spinner.hpp"

namespace spawnloader::workers {

// A doorbell wakes only one thread, but one thread may wait for a message while another waits for room. So one waits on
// the doorbell, and wakes the others through a condition variable.
class SharedDoorbell {
 public:
  explicit SharedDoorbell(shm::Doorbell doorbell) : doorbell_(std::move(doorbell)) {}

  /// Calls `must`, which asks the trainer to ring the doorbell, and sleeps if it returns true.
  void sleep_if(const auto& must) {
    std::unique_lock lock(mutex_);
    if (!must()) return;
    if (listening_) {
      rung_.wait(lock);
      return;
    }
    listening_ = true;
    lock.unlock();
    doorbell_.wait();
    lock.lock();
    listening_ = false;
    rung_.notify_all();
  }

 private:
  shm::Doorbell doorbell_;
  std::mutex mutex_;
  std::condition_variable rung_;
  bool listening_ = false;
};

struct Connection::Body {
  explicit Body(const std::string& name)
      : channel(Channel::open(name)),
        own(shm::Doorbell::open(channel.host_doorbell())),
        service(shm::Doorbell::open(channel.service_doorbell())) {}

  TrainerMessage read() {
    for (;;) {
      const auto bytes = channel.receive();
      if (channel.reader().take_wake_request()) service.ring();
      if (bytes) return decode_trainer_message(*bytes);
      if (spinner.spin([&] {
            std::this_thread::yield();
            return channel.reader().available() != 0;
          }))
        continue;
      own.sleep_if([&] { return channel.reader().sleep_until_bytes(); });
      channel.reader().wake_up();
    }
  }

  Channel channel;
  SharedDoorbell own;
  shm::Doorbell service;
  Spinner spinner;
  std::mutex sending;
  std::optional<shm::Doorbell> iterator;
  std::deque<TrainerMessage> early;
};

Connection::Connection(const std::string& channel) : body_(std::make_unique<Body>(channel)) { send(Hello{}); }

Connection::~Connection() = default;

void Connection::send(const HostMessage& message) {
  const std::scoped_lock lock(body_->sending);
  Channel& channel = body_->channel;
  channel.queue(message);
  while (!channel.flush()) {
    body_->service.ring();
    body_->own.sleep_if([&] { return channel.writer().sleep_until_room(); });
  }
  // The trainer's iterating thread reads results itself, when it needs them. Other messages cannot wait that long, so
  // they wake the service thread.
  if (std::holds_alternative<Result>(message)) {
    if (channel.writer().take_wake_request() && body_->iterator) body_->iterator->ring();
  } else {
    body_->service.ring();
  }
}

TrainerMessage Connection::receive() {
  if (body_->early.empty()) return body_->read();
  TrainerMessage message = std::move(body_->early.front());
  body_->early.pop_front();
  return message;
}

Grant Connection::receive_grant() {
  for (;;) {
    TrainerMessage message = body_->read();
    if (auto* grant = std::get_if<Grant>(&message)) return std::move(*grant);
    body_->early.push_back(std::move(message));
  }
}

void Connection::wake_on_result(const std::string& doorbell) {
  const std::scoped_lock lock(body_->sending);
  body_->iterator.reset();
  if (!doorbell.empty()) body_->iterator = shm::Doorbell::open(doorbell);
}

void Connection::wake_service() const { body_->service.ring(); }

Status& Connection::status() const noexcept { return body_->channel.status(); }

}  // namespace spawnloader::workers
