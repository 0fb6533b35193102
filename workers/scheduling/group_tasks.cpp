#include <algorithm>
#include <utility>

#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {
namespace {

constexpr TaskNumber no_task = std::numeric_limits<TaskNumber>::max();
// How many times the usual number of tasks may be in flight while one slow task holds up the rest.
constexpr std::size_t farthest_ahead = 8;

bool is_task(const Order& order) { return std::holds_alternative<Task>(order); }

}  // namespace

CrewState::CrewState(Roster& roster, Crew::Options options, std::vector<std::string> payloads)
    : roster_(&roster),
      options_(std::move(options)),
      scheduler_(options_.schedule),
      purse_(roster, options_.max_shared_bytes),
      workers_(options_.schedule.workers),
      tally_(workers_.size()) {
  if (payloads.size() != workers_.size()) throw std::invalid_argument("a crew needs one payload for each worker");
  require_command(options_.demand);
  roster.add(*this);
  roster.expect_crew(workers_.size());
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
    workers_[worker].payload = std::move(payloads[worker]);
    staff(worker);
  }
}

CrewState::~CrewState() {
  dismiss();
  roster_->remove(*this);
}

void CrewState::send_orders(Worker& worker) {
  if (worker.pid == 0 || worker.host == nullptr || dismissed_) return;
  for (; worker.sent < worker.orders.size(); ++worker.sent) {
    Order& order = worker.orders[worker.sent];
    if (auto* task = std::get_if<Task>(&order))
      task->leases =
          purse_.advance(*worker.host, task->number, std::min(task->number, scheduler_.oldest().value_or(no_task)));
    worker.host->queue(order);
  }
  worker.host->flush();
  notify();  // A thread that is asleep has not asked this host to wake it.
}

std::optional<TaskNumber> CrewState::submit(std::string payload) {
  const auto assignment = dismissed_ ? std::nullopt : scheduler_.assign();
  if (!assignment) return std::nullopt;
  Task task{.number = assignment->task, .payload = std::move(payload)};
  if (options_.schedule.any_worker) {
    backlog_.push_back(std::move(task));
    said_hungry_ = false;
    share_backlog();
  } else {
    workers_[assignment->worker].orders.emplace_back(std::move(task));
    send_orders(workers_[assignment->worker]);
  }
  return assignment->task;
}

void CrewState::share_backlog() {
  const auto load = [](const Worker& worker) {
    if (worker.pid == 0 || worker.host == nullptr) return std::numeric_limits<std::size_t>::max();
    return static_cast<std::size_t>(std::ranges::count_if(worker.orders, is_task));
  };
  for (; !backlog_.empty() && !dismissed_; backlog_.pop_front()) {
    Worker& worker = *std::ranges::min_element(workers_, {}, load);
    if (load(worker) >= options_.schedule.prefetch) return;
    worker.orders.emplace_back(std::move(backlog_.front()));
    send_orders(worker);
  }
}

bool CrewState::is_hungry() const {
  const auto& schedule = options_.schedule;
  if (!schedule.any_worker || said_hungry_ || dismissed_ || !backlog_.empty() || !purse_.is_flush()) return false;
  return scheduler_.size() < farthest_ahead * schedule.workers * schedule.prefetch &&
         std::ranges::any_of(workers_, [](const Worker& each) { return each.pid != 0 && !task_in_hand(each); });
}

void CrewState::restart(const std::string& payload) {
  scheduler_.restart();
  backlog_.clear();
  tally_ = Tally(workers_.size());
  for (const auto& [task, delivery] : std::exchange(ready_, {})) purse_.forget(task);
  purse_.relax();
  for (Worker& worker : workers_) {
    worker.orders.emplace_back(Restart{payload});
    send_orders(worker);
  }
  answer_requests();
}

void CrewState::on_report(std::size_t number, Report report) {
  Worker& worker = workers_[number];
  if (auto* note = std::get_if<Note>(&report)) {
    notes_.push_back(std::move(*note));
    notify();
  } else if (const auto* request = std::get_if<Request>(&report)) {
    if (task_in_hand(worker) == nullptr || request->size == 0) throw shm::Corruption("a request came out of turn");
    worker.asked = request->size;
    worker.host->asking = true;
    answer_requests();
  } else if (std::holds_alternative<Accepted>(report)) {
    worker.pid = worker.host->watch.known_id();
    send_orders(worker);
    share_backlog();
  } else {
    worker.host = nullptr;
    // Unless the crew asked for it, the pool is closing.
    die({.worker = number, .pid = worker.pid, .exit = Exit{.meaning = "was stopped, because its pool was closed"}});
    notify();
  }
}

const Task* CrewState::task_in_hand(const Worker& worker) {
  const auto task = std::ranges::find_if(worker.orders, is_task);
  return task == worker.orders.end() ? nullptr : &std::get<Task>(*task);
}

void CrewState::on_result(std::size_t number, Result result, std::vector<Block> blocks) {
  Worker& worker = workers_[number];
  const Task* task = task_in_hand(worker);
  if (worker.sent == 0 || task == nullptr || task->number != result.number || worker.host->asking) {
    throw shm::Corruption("a result came for the wrong task");
  }
  const bool awaited = scheduler_.answer(result.number, result.outcome);
  if (awaited && result.outcome == Outcome::batch) tally_.add(number, result.effort, task->payload);
  for (bool done = false; !done; --worker.sent) {
    done = is_task(worker.orders.front());
    worker.orders.pop_front();
  }
  purse_.answered(result);
  if (awaited) {
    ready_.emplace(result.number,
                   Delivery{result.number, number, result.outcome, std::move(result.payload), std::move(blocks)});
    notify();
  } else {
    purse_.forget(result.number);
  }
  share_backlog();
  answer_requests();
}

TaskNumber CrewState::oldest_unanswered() const {
  TaskNumber oldest = backlog_.empty() || dismissed_ ? no_task : backlog_.front().number;
  for (const Worker& worker : workers_) {
    const Task* task = dismissed_ && worker.host == nullptr ? nullptr : task_in_hand(worker);
    if (task != nullptr) oldest = std::min(oldest, task->number);
  }
  return oldest;
}

void CrewState::answer_requests() {
  const auto asks = [](const Worker& worker) { return worker.host != nullptr && worker.asked != 0; };
  if (dismissed_ || std::ranges::none_of(workers_, asks)) return;
  std::map<TaskNumber, Worker*> waiting;
  const TaskNumber oldest = std::min(scheduler_.oldest().value_or(no_task), oldest_unanswered());
  for (Worker& worker : workers_) {
    const Task* task = task_in_hand(worker);
    if (task != nullptr && asks(worker)) waiting.emplace(task->number, &worker);
  }
  for (const auto& [task, worker] : waiting) {
    auto grant = purse_.request(*worker->host, task, worker->asked, oldest, sleepers_ != 0);
    if (!grant) continue;
    worker->asked = 0;
    worker->host->asking = false;
    worker->host->queue(std::move(*grant));
    worker->host->flush();
  }
}

Event CrewState::take() {
  if (!notes_.empty()) {
    Note note = std::move(notes_.front());
    notes_.pop_front();
    return note;
  }
  if (death_) return *std::exchange(death_, std::nullopt);
  if (dismissed_) {
    const bool gone = std::ranges::all_of(workers_, [](const Worker& worker) { return worker.host == nullptr; });
    return gone ? Event(Finished{}) : Event();
  }
  for (;;) {
    if (auto death = replaceable_death()) return std::move(*death);
    const auto turn = scheduler_.take();
    if (!turn) break;
    auto delivery = ready_.extract(turn->task);
    purse_.forget(turn->task);
    answer_requests();
    if (delivery.mapped().outcome == Outcome::batch) tally_.delivered();
    if (delivery.mapped().outcome != Outcome::skipped) return std::move(delivery.mapped());
  }
  return scheduler_.empty() ? Event(Finished{}) : Event();
}

Event CrewState::poll() {
  if (Event event = take(); !std::holds_alternative<Nothing>(event)) return event;
  for (const Worker& worker : workers_) {
    if (worker.host != nullptr) roster_->pump(*worker.host);
  }
  Event event = take();
  if (!std::holds_alternative<Nothing>(event) || !is_hungry()) return event;
  said_hungry_ = true;
  return Hungry{};
}

bool CrewState::prepare_to_sleep() {
  ++sleepers_;
  answer_requests();
  // In order, only the worker with the oldest task can end the wait. With a backlog, any other may want more.
  TaskNumber awaited = no_task;
  if (options_.schedule.in_order && !options_.schedule.any_worker) awaited = scheduler_.oldest().value_or(awaited);
  return std::ranges::all_of(workers_, [&](const Worker& worker) {
    const Task* task = task_in_hand(worker);
    if (worker.pid == 0 || worker.host == nullptr || !worker.host->fault.empty()) return true;
    return task == nullptr || task->number > awaited || worker.host->channel.reader().sleep_until_bytes();
  });
}

void CrewState::wake_up() {
  if (--sleepers_ != 0) return;
  for (const Worker& worker : workers_) {
    if (worker.pid != 0 && worker.host != nullptr) worker.host->channel.reader().wake_up();
  }
}

void CrewState::notify() const {
  if (sleepers_ != 0) doorbell_->ring();
}

bool CrewState::settled(std::size_t worker) const { return dismissed_ || workers_.at(worker).pid != 0; }

}  // namespace spawnloader::workers
