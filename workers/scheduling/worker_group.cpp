#include "workers/scheduling/worker_group.hpp"

#include <utility>

#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {

Crew::Crew(HostPool& pool, Options options, std::vector<std::string> payloads) : roster_(pool.roster_) {
  const std::scoped_lock lock(roster_->mutex);
  state_ = std::make_unique<CrewState>(*roster_, std::move(options), std::move(payloads));
}

Crew::~Crew() {
  const std::scoped_lock lock(roster_->mutex);
  state_.reset();
}

std::optional<TaskNumber> Crew::submit(std::string payload) {
  const std::scoped_lock lock(roster_->mutex);
  return state_->submit(std::move(payload));
}

Event Crew::next(shm::Clock::time_point deadline) {
  std::unique_lock lock(roster_->mutex);
  Event event;
  const auto has_event = [&] { return !std::holds_alternative<Nothing>(event = state_->poll()); };
  if (has_event()) return event;
  auto since = shm::Clock::now();
  if (since >= deadline) return event;
  const auto count_wait = [&] {
    const auto now = shm::Clock::now();
    state_->tally().waiting += now - std::exchange(since, now);
  };
  const bool found = state_->spinner().spin([&] {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    count_wait();
    return has_event();
  });
  for (bool awake = !found; awake && since < deadline;) {
    if (state_->prepare_to_sleep()) {
      lock.unlock();
      awake = state_->doorbell().wait(deadline);
      lock.lock();
    }
    state_->wake_up();
    count_wait();
    if (has_event()) break;
  }
  return event;
}

void Crew::restart(const std::string& payload) {
  const std::scoped_lock lock(roster_->mutex);
  state_->restart(payload);
}

void Crew::replace(std::size_t worker, std::string payload) {
  const std::scoped_lock lock(roster_->mutex);
  state_->replace(worker, std::move(payload));
}

Tally Crew::tally() const {
  const std::scoped_lock lock(roster_->mutex);
  return state_->tally();
}

TaskNumber Crew::oldest_unanswered() const {
  const std::scoped_lock lock(roster_->mutex);
  return state_->oldest_unanswered();
}

void Crew::dismiss() {
  const std::scoped_lock lock(roster_->mutex);
  state_->dismiss();
}

bool Crew::await_dismissal(shm::Clock::time_point deadline) {
  std::unique_lock lock(roster_->mutex);
  return roster_->wait_until(lock, deadline, [&] { return state_->dismissed(); });
}

Activity Crew::activity(std::size_t worker, shm::Clock::time_point deadline) {
  std::unique_lock lock(roster_->mutex);
  roster_->wait_until(lock, deadline, [&] { return state_->settled(worker); });
  return state_->activity(worker);
}

void Crew::kill(std::size_t worker) {
  const std::scoped_lock lock(roster_->mutex);
  state_->kill(worker);
}

}  // namespace spawnloader::workers
