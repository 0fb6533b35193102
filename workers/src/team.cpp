#include "team.hpp"

#include <algorithm>
#include <utility>

#include "spawnloader/workers/lifeline.hpp"
#include "spawnloader/workers/system.hpp"

namespace spawnloader::workers {
namespace {

// A used host may always decline. New ones that die before they accept are given up on after this many.
constexpr std::size_t most_replacements = 3;

}  // namespace

Team::Team(Roster& roster, Crew::Options options, std::vector<std::string> payloads)
    : roster_(&roster),
      options_(std::move(options)),
      scheduler_(options_.schedule),
      purse_(roster, options_.max_shared_bytes),
      workers_(options_.schedule.workers) {
  if (payloads.size() != workers_.size()) throw std::invalid_argument("a crew needs one payload for each worker");
  require_command(options_.demand);
  roster.add(*this);
  roster.expect_crew(workers_.size());
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
    workers_[worker].payload = std::move(payloads[worker]);
    staff(worker);
  }
}

Team::~Team() {
  dismiss();
  roster_->remove(*this);
}

Demand Team::demand(std::size_t worker) const {
  Demand own = options_.demand;
  if (!own.tag.empty()) own.tag += "#" + std::to_string(worker);
  return own;
}

void Team::staff(std::size_t worker) {
  if (dismissed_) return;
  Host*& host = workers_[worker].host;
  try {
    if (!with_relief(*roster_, [&] { host = &roster_->hire(demand(worker), {this, worker}); })) return;
  } catch (const std::system_error& error) {
    std::string why = std::string("could not start: ") + error.what();
    if (shm::is_exhaustion(error)) why += "; " + describe_system_memory() + ". Lower num_workers";
    die({.worker = worker, .exit = Exit{.code = exit_cannot_serve, .meaning = std::move(why)}});
    return;
  }
  roster_->begin_if_idle(*host);
}

void Team::on_idle(std::size_t worker, Host& host) {
  host.tag = demand(worker).tag;
  host.reusable = options_.demand.reuse;
  host.veteran = std::exchange(host.used, true);
  host.employer_doorbell = doorbell_;
  host.queue(Begin{.doorbell = doorbell_->name(), .payload = workers_[worker].payload});
  host.flush();
}

void Team::send_orders(Worker& worker) {
  if (worker.pid == 0 || worker.host == nullptr || dismissed_) return;
  for (; worker.sent < worker.orders.size(); ++worker.sent) {
    Order& order = worker.orders[worker.sent];
    if (auto* task = std::get_if<Task>(&order)) task->leases = purse_.advance(*worker.host, task->number);
    worker.host->queue(order);
  }
  worker.host->flush();
  notify();  // A thread that is asleep has not asked this host to wake it.
}

std::optional<TaskNumber> Team::submit(std::string payload) {
  const auto assignment = dismissed_ ? std::nullopt : scheduler_.assign();
  if (!assignment) return std::nullopt;
  Worker& worker = workers_[assignment->worker];
  worker.orders.emplace_back(Task{.number = assignment->task, .payload = std::move(payload)});
  send_orders(worker);
  return assignment->task;
}

void Team::restart(const std::string& payload) {
  scheduler_.restart();
  for (const auto& [task, delivery] : std::exchange(ready_, {})) purse_.forget(task);
  purse_.relax();
  for (Worker& worker : workers_) {
    worker.orders.emplace_back(Restart{payload});
    send_orders(worker);
  }
  answer_requests();
}

void Team::dismiss() {
  if (std::exchange(dismissed_, true)) return;
  ready_.clear();
  purse_ = Purse(*roster_, 0);
  for (std::size_t number = 0; number < workers_.size(); ++number) {
    Worker& worker = workers_[number];
    if (worker.host != nullptr && !roster_->dismiss(*worker.host, {this, number})) worker.host = nullptr;
  }
  roster_->ticked.notify_all();
  notify();
}

void Team::on_report(std::size_t number, Report report) {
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
  } else {
    worker.host = nullptr;
    // Unless the crew asked for it, the pool is closing.
    die({.worker = number, .pid = worker.pid, .exit = Exit{.meaning = "was stopped, because its pool was closed"}});
    notify();
  }
}

const Task* Team::task_in_hand(const Worker& worker) {
  const auto task =
      std::ranges::find_if(worker.orders, [](const Order& order) { return std::holds_alternative<Task>(order); });
  return task == worker.orders.end() ? nullptr : &std::get<Task>(*task);
}

void Team::on_result(std::size_t number, Result result, std::vector<Block> blocks) {
  Worker& worker = workers_[number];
  const Task* task = task_in_hand(worker);
  if (worker.sent == 0 || task == nullptr || task->number != result.number || worker.host->asking) {
    throw shm::Corruption("a result came for the wrong task");
  }
  for (bool done = false; !done; --worker.sent) {
    done = std::holds_alternative<Task>(worker.orders.front());
    worker.orders.pop_front();
  }
  purse_.answered(result);
  if (scheduler_.answer(result.number, result.outcome)) {
    ready_.emplace(result.number,
                   Delivery{result.number, number, result.outcome, std::move(result.payload), std::move(blocks)});
    notify();
  } else {
    purse_.forget(result.number);
  }
  answer_requests();
}

void Team::answer_requests() {
  const auto asks = [](const Worker& worker) { return worker.host != nullptr && worker.asked != 0; };
  if (dismissed_ || std::ranges::none_of(workers_, asks)) return;
  std::map<TaskNumber, Worker*> waiting;
  TaskNumber oldest = scheduler_.oldest().value_or(std::numeric_limits<TaskNumber>::max());
  for (Worker& worker : workers_) {
    const Task* task = task_in_hand(worker);
    if (task != nullptr) oldest = std::min(oldest, task->number);
    if (task != nullptr && asks(worker)) waiting.emplace(task->number, &worker);
  }
  for (const auto& [task, worker] : waiting) {
    auto grant = purse_.request(*worker->host, task, worker->asked, oldest);
    if (!grant) continue;
    worker->asked = 0;
    worker->host->asking = false;
    worker->host->queue(std::move(*grant));
    worker->host->flush();
  }
}

void Team::on_exit(std::size_t number, const Host& host, const Exit& exit, bool blameless) {
  Worker& worker = workers_[number];
  worker.host = nullptr;
  if (dismissed_) {
    notify();
  } else if (worker.pid == 0 && blameless && (host.veteran || ++worker.replacements <= most_replacements)) {
    staff(number);
  } else {
    worker.pid = host.watch.id();
    Activity activity = describe(number, &host);
    activity.exit = exit;
    die(std::move(activity));
  }
}

void Team::die(Activity activity) {
  if (dismissed_) return;
  workers_[activity.worker].exit = activity.exit;
  death_ = Death{std::move(activity)};
  dismiss();
}

void Team::on_tick() {
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
    if (workers_[worker].host == nullptr) staff(worker);
  }
  answer_requests();
}

Event Team::take() {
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
  while (const auto turn = scheduler_.take()) {
    auto delivery = ready_.extract(turn->task);
    purse_.forget(turn->task);
    answer_requests();
    if (delivery.mapped().outcome != Outcome::skipped) return std::move(delivery.mapped());
  }
  return scheduler_.empty() ? Event(Finished{}) : Event();
}

Event Team::poll() {
  if (Event event = take(); !std::holds_alternative<Nothing>(event)) return event;
  for (const Worker& worker : workers_) {
    if (worker.host != nullptr) roster_->pump(*worker.host);
  }
  return take();
}

bool Team::prepare_to_sleep() {
  ++sleepers_;
  // In order, only the worker with the oldest task can end the wait.
  TaskNumber awaited = std::numeric_limits<TaskNumber>::max();
  if (options_.schedule.in_order) awaited = scheduler_.oldest().value_or(awaited);
  return std::ranges::all_of(workers_, [&](const Worker& worker) {
    const Task* task = task_in_hand(worker);
    if (worker.pid == 0 || worker.host == nullptr || !worker.host->fault.empty()) return true;
    return task == nullptr || task->number > awaited || worker.host->channel.reader().sleep_until_bytes();
  });
}

void Team::wake_up() {
  if (--sleepers_ != 0) return;
  for (const Worker& worker : workers_) {
    if (worker.pid != 0 && worker.host != nullptr) worker.host->channel.reader().wake_up();
  }
}

void Team::notify() const {
  if (sleepers_ != 0) doorbell_->ring();
}

Activity Team::describe(std::size_t number, const Host* host) const {
  const Worker& worker = workers_.at(number);
  Activity activity{.worker = number, .pid = worker.pid, .exit = worker.exit};
  if (host != nullptr) {
    const Status& status = host->channel.status();
    activity.stage = host->post.employer == this ? status.current() : Stage::starting;
    activity.position = status.position;
    activity.progress = status.progress;
  }
  if (const Task* task = task_in_hand(worker)) activity.task = task->payload;
  return activity;
}

Activity Team::activity(std::size_t worker) {
  if (Host* host = workers_.at(worker).host) roster_->pump(*host);
  return describe(worker, workers_[worker].host);
}

bool Team::settled(std::size_t worker) const { return dismissed_ || workers_.at(worker).pid != 0; }

void Team::kill(std::size_t number) {
  const Worker& worker = workers_.at(number);
  if (dismissed_) return;
  if (worker.pid != 0) {
    worker.host->retire();
  } else {
    Activity activity = describe(number, nullptr);
    activity.exit = Exit{.code = -15, .meaning = "terminated"};
    die(std::move(activity));
  }
}

}  // namespace spawnloader::workers
