// Runs the host's side of the message sequence in protocol/messages.hpp.
#include "workers/host/serve.hpp"

#include "shm/ring.hpp"

namespace spawnloader::workers {
namespace {

TrainerMessage next_message(Connection& connection, Workspace& workspace) {
  for (;;) {
    TrainerMessage message = connection.receive();
    const auto* forget = std::get_if<Forget>(&message);
    if (forget == nullptr) return message;
    workspace.forget(forget->segment);
  }
}

void work(Connection& connection, Workspace& workspace, Handler& handler) {
  Status& status = connection.status();
  for (bool exhausted = false;;) {
    status.enter(Stage::waiting);
    const TrainerMessage message = next_message(connection, workspace);
    if (const auto* task = std::get_if<Task>(&message)) {
      workspace.open(*task);
      Answer answer = exhausted || status.ending != 0 ? Answer() : handler.run(task->payload);
      exhausted = exhausted || answer.outcome == Outcome::exhausted;
      status.enter(Stage::sending);
      workspace.answer(task->number, std::move(answer));
    } else if (const auto* epoch = std::get_if<BeginEpoch>(&message)) {
      exhausted = false;
      status.enter(Stage::initialising);
      if (status.ending == 0) handler.begin_epoch(epoch->payload);
    } else if (std::holds_alternative<End>(message)) {
      return;
    } else {
      throw shm::Corruption("a message arrived in the wrong state");
    }
  }
}

}  // namespace

void serve(Connection& connection, Workspace& workspace, Handler& handler) {
  Status& status = connection.status();
  do {
    workspace.release_unused();
    status.enter(Stage::starting);
    connection.send(Idle{});
    TrainerMessage message = next_message(connection, workspace);
    while (const auto* preload = std::get_if<Preload>(&message)) {
      handler.preload(preload->payload);
      message = next_message(connection, workspace);
    }
    const auto* begin = std::get_if<Begin>(&message);
    if (begin == nullptr) throw shm::Corruption("a message arrived before Begin");
    if (!handler.accepts(begin->payload)) return;
    connection.wake_on_result(begin->doorbell);
    status.enter(Stage::loading);
    connection.send(Accepted{});
    if (status.ending == 0) handler.begin(begin->payload);
    status.enter(Stage::waiting);
    connection.wake_service();  // The trainer may have been waiting to start another host.
    work(connection, workspace, handler);
    status.enter(Stage::finishing);
    handler.drop();
    connection.wake_on_result({});
    connection.send(Dropped{});
  } while (handler.reset());
}

}  // namespace spawnloader::workers
