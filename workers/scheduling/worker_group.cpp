// Takes the host table's lock for each call on a group, and implements the wait for its next event.
#include "workers/scheduling/worker_group.hpp"

#include <utility>

#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {

WorkerGroup::WorkerGroup(HostPool& pool, Options options, std::vector<std::string> payloads) : table_(pool.table_) {
  const std::scoped_lock lock(table_->mutex);
  state_ = std::make_unique<GroupState>(*table_, std::move(options), std::move(payloads));
}

WorkerGroup::~WorkerGroup() {
  const std::scoped_lock lock(table_->mutex);
  state_.reset();
}

std::optional<TaskNumber> WorkerGroup::submit(std::string payload) {
  const std::scoped_lock lock(table_->mutex);
  return state_->submit(std::move(payload));
}

void WorkerGroup::end_tasks() {
  const std::scoped_lock lock(table_->mutex);
  state_->end_tasks();
}

bool WorkerGroup::has_room() const {
  const std::scoped_lock lock(table_->mutex);
  return state_->has_room();
}

Event WorkerGroup::next(shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  Event event;
  const auto has_event = [&] { return !std::holds_alternative<Nothing>(event = state_->poll()); };
  if (has_event()) return event;
  auto since = shm::Clock::now();
  if (since >= deadline) return event;
  state_->need_hosts_now();
  const auto count_wait = [&](Phase before = Phase::working, CurrentPhase after = {.phase = Phase::working}) {
    const auto now = shm::Clock::now();
    state_->counters().add_wait(std::exchange(since, now), now, before, after);
  };
  const bool found = state_->spinner().spin([&] {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    count_wait();
    return has_event();
  });
  for (bool awake = !found; awake && since < deadline;) {
    const std::size_t awaited = state_->awaited_worker();
    const Phase before = state_->phase_of(awaited).phase;
    if (state_->prepare_to_sleep()) {
      lock.unlock();
      awake = state_->doorbell().wait(deadline);
      lock.lock();
    }
    state_->wake_up();
    count_wait(before, state_->phase_of(awaited));
    if (has_event()) break;
  }
  return event;
}

std::optional<Note> WorkerGroup::next_note(shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  state_->need_hosts_now();
  std::optional<Note> note;
  table_->wait_until(lock, deadline, [&] { return (note = state_->take_note()) || state_->stopped(); });
  return note;
}

void WorkerGroup::begin_epoch(const std::string& payload) {
  const std::scoped_lock lock(table_->mutex);
  state_->begin_epoch(payload);
}

void WorkerGroup::restart(std::size_t worker, std::string payload) {
  const std::scoped_lock lock(table_->mutex);
  state_->restart(worker, std::move(payload));
}

WorkerCounters WorkerGroup::counters() const {
  const std::scoped_lock lock(table_->mutex);
  return state_->counters();
}

TaskNumber WorkerGroup::oldest_unanswered() const {
  const std::scoped_lock lock(table_->mutex);
  return state_->oldest_unanswered();
}

void WorkerGroup::set_active_workers(std::size_t count) {
  const std::scoped_lock lock(table_->mutex);
  state_->set_active_workers(count);
}

void WorkerGroup::stop() {
  const std::scoped_lock lock(table_->mutex);
  state_->stop();
}

bool WorkerGroup::wait_until_stopped(shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  return table_->wait_until(lock, deadline, [&] { return state_->stopped(); });
}

Activity WorkerGroup::activity(std::size_t worker, shm::Clock::time_point deadline) {
  std::unique_lock lock(table_->mutex);
  if (deadline > shm::Clock::now()) state_->need_hosts_now();
  table_->wait_until(lock, deadline, [&] { return state_->has_started_or_stopped(worker); });
  return state_->activity(worker);
}

void WorkerGroup::kill(std::size_t worker) {
  const std::scoped_lock lock(table_->mutex);
  state_->kill(worker);
}

}  // namespace spawnloader::workers
