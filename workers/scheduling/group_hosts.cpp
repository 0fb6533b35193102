#include <algorithm>
#include <utility>

#include "workers/os/host_setup.hpp"
#include "workers/os/system.hpp"
#include "workers/scheduling/group_state.hpp"

namespace spawnloader::workers {
namespace {

// A used host may always decline. New ones that die before they accept are given up on after this many.
constexpr std::size_t most_replacements = 3;

}  // namespace

Demand CrewState::demand(std::size_t worker) const {
  Demand own = options_.demand;
  if (!own.tag.empty()) own.tag += "#" + std::to_string(worker);
  return own;
}

void CrewState::staff(std::size_t worker) {
  if (dismissed_ || workers_[worker].fallen) return;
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

void CrewState::on_idle(std::size_t worker, Host& host) {
  host.tag = demand(worker).tag;
  host.reusable = options_.demand.reuse;
  host.veteran = std::exchange(host.used, true);
  host.employer_doorbell = doorbell_;
  host.queue(Begin{.doorbell = doorbell_->name(), .payload = workers_[worker].payload});
  host.flush();
}

void CrewState::dismiss() {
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

void CrewState::on_exit(std::size_t number, const Host& host, const Exit& exit, bool blameless) {
  Worker& worker = workers_[number];
  worker.host = nullptr;
  if (dismissed_) {
    notify();
  } else if (worker.pid == 0 && blameless && (host.veteran || ++worker.replacements <= most_replacements)) {
    staff(number);
  } else {
    const bool had_accepted = std::exchange(worker.pid, host.watch.id()) != 0;
    Activity activity = describe(number, &host);
    activity.exit = exit;
    if (!options_.survives_deaths || !had_accepted) {
      die(std::move(activity));
      return;
    }
    worker.fallen = std::move(activity);
    worker.pid = 0;
    worker.sent = worker.asked = worker.replacements = 0;
    notify();
  }
}

// Not before its last batch has been delivered, so that the caller knows where the replacement must take up.
std::optional<Death> CrewState::replaceable_death() const {
  for (std::size_t number = 0; number < workers_.size(); ++number) {
    const auto& fallen = workers_[number].fallen;
    if (fallen && std::ranges::none_of(ready_, [&](const auto& each) { return each.second.worker == number; })) {
      return Death{*fallen, true};
    }
  }
  return std::nullopt;
}

void CrewState::replace(std::size_t number, std::string payload) {
  Worker& worker = workers_.at(number);
  if (!std::exchange(worker.fallen, std::nullopt)) return;
  std::deque<Order> current;
  for (Order& order : worker.orders) {
    if (const auto* task = std::get_if<Task>(&order)) {
      purse_.forget(task->number);
      current.push_back(std::move(order));
    } else {
      current.clear();  // Those were an earlier epoch's.
    }
  }
  worker.orders = std::move(current);
  worker.payload = std::move(payload);
  staff(number);
  answer_requests();
}

void CrewState::die(Activity activity) {
  if (dismissed_) return;
  workers_[activity.worker].exit = activity.exit;
  death_ = Death{std::move(activity)};
  dismiss();
}

void CrewState::on_tick() {
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
    if (workers_[worker].host == nullptr) staff(worker);
  }
  answer_requests();
}

Activity CrewState::describe(std::size_t number, const Host* host) const {
  const Worker& worker = workers_.at(number);
  if (worker.fallen && !dismissed_) return *worker.fallen;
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

Activity CrewState::activity(std::size_t worker) {
  if (Host* host = workers_.at(worker).host) roster_->pump(*host);
  return describe(worker, workers_[worker].host);
}

void CrewState::kill(std::size_t number) {
  const Worker& worker = workers_.at(number);
  if (dismissed_) return;
  if (worker.pid != 0) {
    worker.host->retire();
  } else if (!options_.survives_deaths) {
    Activity activity = describe(number, nullptr);
    activity.exit = Exit{.code = -15, .meaning = "terminated"};
    die(std::move(activity));
  }
}

}  // namespace spawnloader::workers
