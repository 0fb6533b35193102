// Acquires a host for each worker of a group, and handles stops, deaths and restarts.
#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "workers/os/host_setup.hpp"
#include "workers/os/system.hpp"
#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {
namespace {

// A worker fails after this many new hosts have died before accepting. Used hosts do not count, because they may
// decline an iterator by exiting.
constexpr std::size_t max_start_retries = 3;

}  // namespace

void GroupState::acquire_hosts() {
  const HostRequirements& requirements = options_.requirements;
  const std::size_t count = workers_.size();
  std::size_t starting = 0;
  for (std::size_t number = 0; number < count; ++number) {
    const Worker& worker = workers_[number];
    if (worker.host != nullptr && worker.has_new_host && describe(number, worker.host).is_starting()) ++starting;
  }
  std::size_t returning = shm::Clock::now() < starts_from_ ? table_->count_returning(requirements, this) : 0;
  is_delayed_ = false;
  for (std::size_t turn = 0; !stopped_ && turn < count; ++turn) {
    const std::size_t number = (options_.schedule.first_worker + turn) % count;
    const Worker& worker = workers_[number];
    if (worker.host != nullptr || worker.is_finished || number >= options_.active_workers) continue;
    table_->reclaim_one(requirements, *this);
    if (returning > 0 && !table_->has_host(requirements)) {
      --returning;
      is_delayed_ = true;
      continue;
    }
    if (starting >= options_.max_starting && !table_->has_used_host(requirements)) continue;
    acquire_host(number);
    if (workers_[number].has_new_host) ++starting;
  }
}

void GroupState::need_hosts_now() {
  starts_from_ = {};
  if (is_delayed_) acquire_hosts();
}

void GroupState::end_tasks() {
  if (!std::exchange(tasks_ended_, true)) table_->doorbell->ring();  // Another group may be waiting for a host.
}

void GroupState::release_if_finished(std::size_t number) {
  Worker& worker = workers_[number];
  if (stopped_ || worker.is_released) return;
  const bool gets_no_more = (tasks_ended_ && backlog_.empty()) || scheduler_.is_exhausted(number);
  if (!gets_no_more || current_task(worker) != nullptr) return;
  // Another worker's worker_init_fn may be waiting for this one's.
  const bool is_initialised = worker.pid != 0 && describe(number, worker.host).stage > Stage::initialising;
  if (!is_initialised && std::ranges::any_of(workers_, current_task)) return;
  worker.is_finished = true;
  worker.is_released = table_->release(*worker.host, {this, number});
  if (!worker.is_released) worker.host = nullptr;
  worker.pid = 0;
  table_->ticked.notify_all();
}

void GroupState::set_active_workers(std::size_t count) {
  if (count == 0 || !options_.schedule.any_worker)
    throw std::invalid_argument("the number of workers can change only if any worker may take any task");
  options_.active_workers = count;
  release_inactive();
  acquire_hosts();
}

void GroupState::release_inactive() {
  for (std::size_t number = options_.active_workers; number < workers_.size() && !stopped_; ++number) {
    Worker& worker = workers_[number];
    if (worker.host == nullptr || worker.is_released || current_task(worker) != nullptr) continue;
    worker.is_released = table_->release(*worker.host, {this, number});
    if (worker.is_released) worker.host->reusable = worker.host->replace_on_exit = false;
    if (!worker.is_released) worker.host = nullptr;
    worker.pid = 0;
    worker.sent = 0;
  }
}

void GroupState::acquire_host(std::size_t worker) {
  if (stopped_ || workers_[worker].last_activity) return;
  Host*& host = workers_[worker].host;
  try {
    if (!run_freeing_idle(*table_, [&] { host = &table_->acquire(options_.requirements, {this, worker}); })) return;
  } catch (const std::system_error& error) {
    std::string why = std::string("could not start: ") + error.what();
    if (shm::is_exhaustion(error)) why += "; " + describe_system_memory() + ". Lower num_workers";
    fail({.worker = worker, .exit = Exit{.code = exit_cannot_serve, .description = std::move(why)}});
    return;
  }
  workers_[worker].has_new_host = !host->used;
  table_->begin_if_idle(*host);
}

void GroupState::on_idle(std::size_t worker, Host& host) {
  host.reusable = options_.requirements.reuse;
  host.served_before = std::exchange(host.used, true);
  host.owner_doorbell = doorbell_;
  host.queue(Begin{.doorbell = doorbell_->name(), .payload = workers_[worker].payload});
  host.flush();
}

void GroupState::stop() {
  if (std::exchange(stopped_, true)) return;
  ready_.clear();
  budget_ = MemoryBudget(*table_, 0);
  for (std::size_t number = 0; number < workers_.size(); ++number) {
    Worker& worker = workers_[number];
    if (worker.host != nullptr && !table_->release(*worker.host, {this, number})) worker.host = nullptr;
  }
  table_->ticked.notify_all();
  notify();
}

void GroupState::on_exit(std::size_t number, const Host& host, const Exit& exit, bool retryable) {
  Worker& worker = workers_[number];
  worker.host = nullptr;
  if (std::exchange(worker.is_released, false) || stopped_) {
    notify();
  } else if (worker.pid == 0 && retryable && (host.served_before || ++worker.start_retries <= max_start_retries)) {
    acquire_host(number);
  } else {
    const bool had_accepted = std::exchange(worker.pid, host.monitor.id()) != 0;
    Activity activity = describe(number, &host);
    activity.exit = exit;
    if (!options_.survives_deaths || !had_accepted) {
      fail(std::move(activity));
      return;
    }
    worker.last_activity = std::move(activity);
    worker.pid = 0;
    worker.sent = worker.requested_bytes = worker.start_retries = 0;
    notify();
  }
}

// A death is reported only after the worker's last batch has been delivered, so that the caller knows where the
// restarted worker must continue.
std::optional<Death> GroupState::restartable_death() const {
  for (std::size_t number = 0; number < workers_.size(); ++number) {
    const auto& last_activity = workers_[number].last_activity;
    if (last_activity && std::ranges::none_of(ready_, [&](const auto& each) { return each.second.worker == number; })) {
      return Death{*last_activity, true};
    }
  }
  return std::nullopt;
}

void GroupState::restart(std::size_t number, std::string payload) {
  Worker& worker = workers_.at(number);
  if (!std::exchange(worker.last_activity, std::nullopt)) return;
  std::deque<TrainerMessage> this_epoch;
  for (TrainerMessage& message : worker.pending) {
    if (const auto* task = std::get_if<Task>(&message)) {
      budget_.forget(task->number);
      this_epoch.push_back(std::move(message));
    } else {
      this_epoch.clear();  // The tasks before a BeginEpoch belong to an earlier epoch.
    }
  }
  worker.pending = std::move(this_epoch);
  worker.payload = std::move(payload);
  acquire_host(number);
  answer_requests();
}

void GroupState::fail(Activity activity) {
  if (stopped_) return;
  workers_[activity.worker].exit = activity.exit;
  death_ = Death{std::move(activity)};
  stop();
}

shm::Clock::time_point GroupState::on_tick() {
  if (std::ranges::any_of(workers_, [](const Worker& each) { return each.host == nullptr; })) acquire_hosts();
  answer_requests();
  return is_delayed_ ? starts_from_ : shm::never;
}

Activity GroupState::describe(std::size_t number, const Host* host) const {
  const Worker& worker = workers_.at(number);
  if (worker.last_activity && !stopped_) return *worker.last_activity;
  Activity activity{.worker = number, .pid = worker.pid, .exit = worker.exit};
  if (host != nullptr) {
    const Status& status = host->channel.status();
    activity.stage = host->current.owner == this ? status.current() : Stage::starting;
    activity.position = status.position;
    activity.progress = status.progress;
  }
  if (worker.is_finished) activity.stage = Stage::waiting;
  if (const Task* task = current_task(worker)) activity.task = task->payload;
  return activity;
}

std::size_t GroupState::awaited_worker() const {
  const auto rank = [&](std::size_t number) {
    const Task* task = current_task(workers_[number]);
    const int progress = options_.schedule.in_order ? 0 : static_cast<int>(phase_of(number).phase);
    return std::tuple(task == nullptr, -progress, task == nullptr ? 0 : task->number);
  };
  return std::ranges::min(std::views::iota(std::size_t{0}, workers_.size()), {}, rank);
}

CurrentPhase GroupState::phase_of(std::size_t worker) const {
  const Host* host = workers_[worker].host;
  if (host == nullptr) return {};
  const CurrentPhase found = host->channel.status().phase();
  return host->current.owner == this || found.phase == Phase::importing ? found : CurrentPhase();
}

Activity GroupState::activity(std::size_t worker) {
  if (Host* host = workers_.at(worker).host) table_->read_messages(*host);
  return describe(worker, workers_[worker].host);
}

void GroupState::kill(std::size_t number) {
  const Worker& worker = workers_.at(number);
  if (stopped_ || worker.is_finished) return;
  if (worker.pid != 0) {
    worker.host->retire();
  } else if (!options_.survives_deaths) {
    Activity activity = describe(number, nullptr);
    activity.exit = Exit{.code = -15, .description = "terminated"};
    fail(std::move(activity));
  }
}

}  // namespace spawnloader::workers
