#include "workers/host/serve.hpp"

#include "shm/ring.hpp"

namespace spawnloader::workers {
namespace {

Order next_order(Connection& connection, Workspace& workspace) {
  for (;;) {
    Order order = connection.receive();
    const auto* forget = std::get_if<Forget>(&order);
    if (forget == nullptr) return order;
    workspace.forget(forget->segment);
  }
}

void work(Connection& connection, Workspace& workspace, Handler& handler) {
  Status& status = connection.status();
  for (bool exhausted = false;;) {
    status.enter(Stage::waiting);
    const Order order = next_order(connection, workspace);
    if (const auto* task = std::get_if<Task>(&order)) {
      workspace.open(*task);
      Answer answer = exhausted || status.ending != 0 ? Answer() : handler.run(task->payload);
      exhausted = exhausted || answer.outcome == Outcome::exhausted;
      status.enter(Stage::sending);
      workspace.answer(task->number, std::move(answer));
    } else if (const auto* restart = std::get_if<Restart>(&order)) {
      exhausted = false;
      status.enter(Stage::initialising);
      if (status.ending == 0) handler.restart(restart->payload);
    } else if (std::holds_alternative<End>(order)) {
      return;
    } else {
      throw shm::Corruption("an order came out of turn");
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
    const Order order = next_order(connection, workspace);
    const auto* begin = std::get_if<Begin>(&order);
    if (begin == nullptr) throw shm::Corruption("an order came before Begin");
    if (!handler.accepts(begin->payload)) return;
    connection.report_to(begin->doorbell);
    status.enter(Stage::loading);
    connection.send(Accepted{});
    if (status.ending == 0) handler.begin(begin->payload);
    work(connection, workspace, handler);
    status.enter(Stage::finishing);
    handler.drop();
    connection.report_to({});
    connection.send(Dropped{});
  } while (handler.reset());
}

}  // namespace spawnloader::workers
