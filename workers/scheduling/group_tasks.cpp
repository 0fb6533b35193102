// Sends a group's tasks to its workers, answers their lease requests, and delivers their results.
#include <algorithm>
#include <span>
#include <utility>

#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {
namespace {

constexpr TaskNumber no_task = std::numeric_limits<TaskNumber>::max();
// While one slow task delays the rest, up to this many prefetch windows may be in flight.
constexpr std::size_t max_windows = 8;

bool is_task(const TrainerMessage& message) { return std::holds_alternative<Task>(message); }

}  // namespace

GroupState::GroupState(HostTable& table, WorkerGroup::Options options, std::vector<std::string> payloads)
    : table_(&table),
      options_(std::move(options)),
      scheduler_(options_.schedule),
      budget_(table, options_.max_shared_bytes),
      workers_(options_.schedule.workers),
      counters_(workers_.size()) {
  if (payloads.size() != workers_.size())
    throw std::invalid_argument("a worker group needs one payload for each worker");
  require_command(options_.requirements);
  table.add(*this);
  table.expect_group(workers_.size());
  for (std::size_t worker = 0; worker < workers_.size(); ++worker)
    workers_[worker].payload = std::move(payloads[worker]);
  acquire_hosts();
  if (is_delayed_) table.doorbell->ring();  // The service thread must see when the delay ends.
}

GroupState::~GroupState() {
  stop();
  table_->remove(*this);
}

void GroupState::send_pending(Worker& worker) {
  if (worker.pid == 0 || worker.host == nullptr || stopped_) return;
  for (; worker.sent < worker.pending.size(); ++worker.sent) {
    TrainerMessage& message = worker.pending[worker.sent];
    if (auto* task = std::get_if<Task>(&message))
      task->leases = budget_.initial_leases(*worker.host, task->number,
                                            std::min(task->number, scheduler_.oldest().value_or(no_task)));
    worker.host->queue(message);
  }
  worker.host->flush();
  notify();  // A sleeping thread must wake, because it has not yet asked this host to ring its doorbell.
}

std::optional<TaskNumber> GroupState::submit(std::string payload) {
  const auto assignment = stopped_ ? std::nullopt : scheduler_.assign();
  if (!assignment) return std::nullopt;
  Task task{.number = assignment->task, .payload = std::move(payload)};
  if (options_.schedule.any_worker) {
    backlog_.push_back(std::move(task));
    asked_for_task_ = false;
    share_backlog();
  } else {
    workers_[assignment->worker].pending.emplace_back(std::move(task));
    send_pending(workers_[assignment->worker]);
  }
  return assignment->task;
}

void GroupState::share_backlog() {
  const auto load = [](const Worker& worker) {
    if (worker.pid == 0 || worker.host == nullptr) return std::numeric_limits<std::size_t>::max();
    return static_cast<std::size_t>(std::ranges::count_if(worker.pending, is_task));
  };
  for (; !backlog_.empty() && !stopped_; backlog_.pop_front()) {
    const auto active = std::span(workers_).first(std::min(options_.active_workers, workers_.size()));
    Worker& worker = *std::ranges::min_element(active, {}, load);
    if (load(worker) >= options_.schedule.prefetch) return;
    worker.pending.emplace_back(std::move(backlog_.front()));
    send_pending(worker);
  }
}

bool GroupState::needs_task() const {
  if (!options_.schedule.any_worker || asked_for_task_ || stopped_ || !backlog_.empty() || !budget_.has_spare_room())
    return false;
  return scheduler_.windows() < max_windows &&
         std::ranges::any_of(workers_, [](const Worker& each) { return each.pid != 0 && !current_task(each); });
}

void GroupState::begin_epoch(const std::string& payload) {
  scheduler_.begin_epoch();
  backlog_.clear();
  counters_ = WorkerCounters(workers_.size());
  for (const auto& [task, delivery] : std::exchange(ready_, {})) budget_.forget(task);
  budget_.resume_prefetching();
  for (Worker& worker : workers_) {
    worker.pending.emplace_back(BeginEpoch{payload});
    send_pending(worker);
  }
  answer_requests();
}

void GroupState::on_message(std::size_t number, HostMessage message) {
  Worker& worker = workers_[number];
  if (auto* note = std::get_if<Note>(&message)) {
    notes_.push_back(std::move(*note));
    notify();
  } else if (const auto* request = std::get_if<LeaseRequest>(&message)) {
    if (current_task(worker) == nullptr || request->size == 0)
      throw shm::Corruption("a lease request was empty or had no task");
    worker.requested_bytes = request->size;
    worker.host->awaits_grant = true;
    answer_requests();
  } else if (std::holds_alternative<Accepted>(message)) {
    if (worker.is_released) return;
    worker.pid = worker.host->monitor.known_id();
    send_pending(worker);
    share_backlog();
  } else {
    worker.host = nullptr;
    if (std::exchange(worker.is_released, false) && !stopped_) return;
    // The message is Dropped. If the group has not stopped, the pool is closing; otherwise fail() does nothing.
    fail(
        {.worker = number, .pid = worker.pid, .exit = Exit{.description = "was stopped, because its pool was closed"}});
    notify();
  }
}

const Task* GroupState::current_task(const Worker& worker) {
  const auto task = std::ranges::find_if(worker.pending, is_task);
  return task == worker.pending.end() ? nullptr : &std::get<Task>(*task);
}

void GroupState::on_result(std::size_t number, Result result, std::vector<Block> blocks) {
  Worker& worker = workers_[number];
  const Task* task = current_task(worker);
  if (worker.sent == 0 || task == nullptr || task->number != result.number || worker.host->awaits_grant) {
    throw shm::Corruption("a result came for the wrong task");
  }
  const bool awaited = scheduler_.answer(result.number, result.outcome);
  if (awaited && result.outcome == Outcome::batch) counters_.add(number, result.timings, task->payload);
  for (bool done = false; !done; --worker.sent) {
    done = is_task(worker.pending.front());
    worker.pending.pop_front();
  }
  budget_.answered(result);
  if (awaited) {
    ready_.emplace(result.number,
                   Delivery{result.number, number, result.outcome, std::move(result.payload), std::move(blocks)});
    notify();
  } else {
    budget_.forget(result.number);
  }
  share_backlog();
  release_inactive();
  answer_requests();
}

TaskNumber GroupState::oldest_unanswered() const {
  TaskNumber oldest = backlog_.empty() || stopped_ ? no_task : backlog_.front().number;
  for (const Worker& worker : workers_) {
    const Task* task = stopped_ && worker.host == nullptr ? nullptr : current_task(worker);
    if (task != nullptr) oldest = std::min(oldest, task->number);
  }
  return oldest;
}

void GroupState::answer_requests() {
  const auto asks = [](const Worker& worker) { return worker.host != nullptr && worker.requested_bytes != 0; };
  if (stopped_ || std::ranges::none_of(workers_, asks)) return;
  std::map<TaskNumber, Worker*> waiting;
  const TaskNumber oldest = std::min(scheduler_.oldest().value_or(no_task), oldest_unanswered());
  for (Worker& worker : workers_) {
    const Task* task = current_task(worker);
    if (task != nullptr && asks(worker)) waiting.emplace(task->number, &worker);
  }
  for (const auto& [task, worker] : waiting) {
    auto grant = budget_.request(*worker->host, task, worker->requested_bytes, oldest, sleepers_ != 0);
    if (!grant) continue;
    worker->requested_bytes = 0;
    worker->host->awaits_grant = false;
    worker->host->queue(std::move(*grant));
    worker->host->flush();
  }
}

std::optional<Note> GroupState::take_note() {
  if (notes_.empty()) return std::nullopt;
  Note note = std::move(notes_.front());
  notes_.pop_front();
  return note;
}

Event GroupState::take() {
  if (auto note = take_note()) return std::move(*note);
  if (death_) return *std::exchange(death_, std::nullopt);
  if (stopped_) {
    const bool gone = std::ranges::all_of(workers_, [](const Worker& worker) { return worker.host == nullptr; });
    return gone ? Event(Finished{}) : Event();
  }
  for (;;) {
    if (auto death = restartable_death()) return std::move(*death);
    const auto turn = scheduler_.take();
    if (!turn) break;
    auto delivery = ready_.extract(turn->task);
    budget_.forget(turn->task);
    answer_requests();
    if (delivery.mapped().outcome == Outcome::batch) counters_.delivered();
    if (delivery.mapped().outcome != Outcome::skipped) return std::move(delivery.mapped());
  }
  return scheduler_.empty() ? Event(Finished{}) : Event();
}

Event GroupState::poll() {
  if (Event event = take(); !std::holds_alternative<Nothing>(event)) return event;
  for (const Worker& worker : workers_) {
    if (worker.host != nullptr) table_->read_messages(*worker.host);
  }
  Event event = take();
  if (!std::holds_alternative<Nothing>(event) || !needs_task()) return event;
  asked_for_task_ = true;
  return NeedsTask{};
}

bool GroupState::prepare_to_sleep() {
  ++sleepers_;
  answer_requests();
  // With in-order delivery only the worker with the oldest task can end the wait, so only it needs to ring. With a
  // shared backlog every result matters, because its worker then needs another task.
  TaskNumber awaited = no_task;
  if (options_.schedule.in_order && !options_.schedule.any_worker) awaited = scheduler_.oldest().value_or(awaited);
  return std::ranges::all_of(workers_, [&](const Worker& worker) {
    const Task* task = current_task(worker);
    if (worker.pid == 0 || worker.host == nullptr || !worker.host->fault.empty()) return true;
    return task == nullptr || task->number > awaited || worker.host->channel.reader().sleep_until_bytes();
  });
}

void GroupState::wake_up() {
  if (--sleepers_ != 0) return;
  for (const Worker& worker : workers_) {
    if (worker.pid != 0 && worker.host != nullptr) worker.host->channel.reader().wake_up();
  }
}

void GroupState::notify() const {
  if (sleepers_ != 0) doorbell_->ring();
}

bool GroupState::has_started_or_stopped(std::size_t worker) const {
  return stopped_ || workers_.at(worker).pid != 0 || workers_[worker].is_finished;
}

}  // namespace spawnloader::workers
