#include "workers/pool/host_table.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "workers/os/host_setup.hpp"

namespace spawnloader::workers {
namespace {

using shm::Clock;

// Training, validation and test loaders may each need hosts of their own, because of their tags.
constexpr std::size_t idle_crews = 3;
// Resetting takes milliseconds. This only catches a host that has got stuck.
constexpr auto reset_limit = std::chrono::minutes(1);

bool unwanted(const Host& host) {
  return host.claim.employer == nullptr && (host.state == HostState::idle || host.state == HostState::starting);
}

// Lowest first: a host that is tagged for this demand, so that untagged ones stay free for anyone; then the soonest
// ready; then the most recently used, so that surplus hosts time out.
auto preference(const Host& host) {
  return std::tuple(host.tag.empty(), host.state != HostState::idle, !host.used,
                    -host.deadline.time_since_epoch().count());
}

// A crew appends each worker's number to the demand's tag, so only the start of a host's tag is compared.
bool suits_some_worker(const Host& host, const Demand& demand) {
  const bool same_start = !demand.tag.empty() && host.tag.starts_with(demand.tag);
  return host.suits({demand.recipe, same_start ? host.tag : demand.tag, demand.reuse});
}

void require(bool condition) {
  if (!condition) throw shm::Corruption("a message came out of turn");
}

}  // namespace

void require_command(const Demand& demand) {
  if (!demand.recipe || demand.recipe->commands.empty()) throw std::invalid_argument("a recipe needs a command");
}

void Roster::remove(Employer& employer) {
  employers_.erase(&employer);
  for (Host& host : hosts) {
    if (host.post.employer == &employer) host.post = {};
  }
}

Host& Roster::start(const std::shared_ptr<const Recipe>& recipe) {
  if (closed) throw std::system_error(std::make_error_code(std::errc::operation_canceled), "the pool is closed");
  const auto command = std::find_if(recipe->commands.begin(), recipe->commands.end() - 1,
                                    [&](const Command& each) { return !broken_programs_.contains(each.program); });
  return hosts.emplace_back(recipe, *command, memory, doorbell);
}

void Roster::retire_other_editions(const Recipe& recipe) {
  for (Host& host : hosts) {
    if (unwanted(host) && host.recipe->family == recipe.family && host.recipe->edition != recipe.edition) host.retire();
  }
}

Host& Roster::hire(const Demand& demand, Post post) {
  retire_other_editions(*demand.recipe);
  Host* best = nullptr;
  for (Host& host : hosts) {
    if (host.suits(demand) && (best == nullptr || preference(host) < preference(*best))) best = &host;
  }
  if (best == nullptr) best = &start(demand.recipe);
  best->claim = post;
  best->prestart_slot.reset();
  return *best;
}

void Roster::begin_if_idle(Host& host) {
  if (host.state != HostState::idle || host.claim.employer == nullptr) return;
  host.post = std::exchange(host.claim, {});
  host.state = HostState::serving;
  host.holds_dataset = true;
  host.deadline = shm::never;
  host.channel.status().ending = 0;
  host.post.employer->on_idle(host.post.worker, host);
}

bool Roster::dismiss(Host& host, Post post) {
  if (host.claim == post) {
    host.claim = {};
    return false;
  }
  if (host.state == HostState::serving) {
    host.state = HostState::draining;
    host.replace = true;
    host.deadline = Clock::now() + limits_.last_sample;
    host.channel.status().ending = 1;
    if (std::exchange(host.asking, false)) host.queue(Grant::refuse("the iterator has been closed"));
    host.queue(End{});
    host.flush();
    doorbell->ring();  // For the new deadline.
  }
  return true;
}

void Roster::reserve(const Demand& demand, std::size_t count) {
  require_command(demand);
  expect_crew(count);
  retire_other_editions(*demand.recipe);
  for (std::size_t have = count_available(demand); have < count; ++have) start(demand.recipe);
}

std::size_t Roster::count_available(const Demand& demand) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(hosts, [&](const Host& host) { return suits_some_worker(host, demand); }));
}

void Roster::add(const Prestart& prestart) {
  const Demand& demand = prestart.demand();
  require_command(demand);
  expect_crew(std::min(prestart.count(), limits_.prestarted_hosts));
  retire_other_editions(*demand.recipe);
  start_ahead(demand.recipe, prestart.count() - std::min(prestart.count(), count_available(demand)));
  prestarts_.insert(&prestart);
}

void Roster::remove(const Prestart& prestart) {
  prestarts_.erase(&prestart);
  // The newest hosts go first, because they are furthest from being ready.
  for (auto host = hosts.rbegin(); host != hosts.rend(); ++host) {
    const auto needs_host = [&](const Prestart* other) {
      return suits_some_worker(*host, other->demand()) && count_available(other->demand()) <= other->count();
    };
    if (host->prestart_slot && std::ranges::none_of(prestarts_, needs_host)) host->retire();
  }
}

void Roster::start_ahead(const std::shared_ptr<const Recipe>& recipe, std::size_t count) {
  // A program that makes and drops loaders in a loop must not start processes faster than they exit.
  const auto cancelled = [](const Host& host) { return host.state == HostState::leaving && !host.used; };
  if (count == 0 || std::cmp_greater(std::ranges::count_if(hosts, cancelled), 2 * limits_.prestarted_hosts)) return;
  // A quarter of the free memory is left for the trainer, which has usually not built its model yet.
  const auto fit = static_cast<std::size_t>(memory_headroom() / 4 * 3 / limits_.host_bytes);
  try {
    for (; count > 0; --count) {
      auto slot = PrestartSlot::take(std::min(limits_.prestarted_hosts, fit));
      if (!slot) return;
      start(recipe).prestart_slot = std::move(slot);
    }
  } catch (const std::system_error&) {
    return;  // Whoever needs a host will try again, and can report why there is none.
  }
}

void Roster::expect_crew(std::size_t workers) { most_idle_ = std::max(most_idle_, idle_crews * workers); }

bool Roster::relieve() {
  memory.trim({});
  forget_removed_segments();
  for (Host& host : hosts) {
    if (unwanted(host)) host.retire();
    if (host.state == HostState::draining && host.claim.employer == nullptr) host.reusable = false;
    host.replace = false;
  }
  return std::ranges::any_of(hosts, [](const Host& host) {
    return host.state == HostState::leaving || (host.state == HostState::draining && !host.reusable);
  });
}

void Roster::close() {
  closed = true;
  for (Host& host : hosts) {
    if (host.state == HostState::serving) dismiss(host, host.post);
  }
}

void Roster::pump(Host& host) {
  if (!host.fault.empty()) return;
  try {
    while (auto report = host.receive()) handle(host, std::move(*report));
  } catch (const shm::Corruption& error) {
    host.retire(std::string("sent nonsense and was killed: ") + error.what());
  } catch (const std::bad_alloc&) {
    host.retire("was killed, because the trainer had no memory for its message");
  }
}

void Roster::handle(Host& host, Report report) {
  const bool serving = host.state == HostState::serving;
  Employer* const employer = host.post.employer;
  if (auto* result = std::get_if<Result>(&report)) {
    auto blocks = host.ledger.settle(*result);
    if (serving) employer->on_result(host.post.worker, std::move(*result), std::move(blocks));
  } else if (const auto* release = std::get_if<Release>(&report)) {
    host.ledger.release(release->piece);
  } else if (std::holds_alternative<Hello>(report)) {
    host.greeted = true;
  } else if (std::holds_alternative<Idle>(report)) {
    require(!serving && host.state != HostState::idle);
    if (host.state != HostState::leaving) become_idle(host);
  } else if (std::holds_alternative<Dropped>(report)) {
    require(!serving);
    host.holds_dataset = false;
    if (host.state == HostState::draining) host.deadline = Clock::now() + reset_limit;
    if (employer != nullptr) employer->on_report(std::exchange(host.post, {}).worker, std::move(report));
  } else if (std::holds_alternative<Request>(report) && !serving) {
    host.queue(Grant::refuse("the iterator has been closed"));
    host.flush();
  } else if (employer != nullptr) {
    employer->on_report(host.post.worker, std::move(report));
  }
}

void Roster::become_idle(Host& host) {
  require(host.post.employer == nullptr);
  host.employer_doorbell.reset();
  host.warm = true;
  if (!host.reusable) {
    host.retire();
    return;
  }
  host.replace = false;
  host.state = HostState::idle;
  host.deadline = Clock::now() + limits_.idle_host;
  begin_if_idle(host);
}

void Roster::bury(Host& host) {
  Exit exit = *host.watch.exit();
  if (!host.fault.empty()) exit.meaning = host.fault;
  const bool ours = host.state == HostState::leaving;
  const bool cannot_serve = !host.warm && !ours && (!host.greeted || exit.crashed || exit.code == exit_cannot_serve);
  const bool fall_back = cannot_serve && host.program != host.recipe->commands.back().program;
  if (fall_back) broken_programs_.insert(host.program);

  host.state = HostState::leaving;
  host.prestart_slot.reset();
  host.ledger.clear();
  if (host.post.employer != nullptr) host.post.employer->on_exit(host.post.worker, host, exit, true);
  if (host.claim.employer != nullptr) {
    host.claim.employer->on_exit(host.claim.worker, host, exit, fall_back || host.warm);
  } else if ((fall_back || host.replace) && !closed) {
    const auto lacks_host = [&](const Prestart* prestart) {
      const Demand& demand = prestart->demand();
      return demand.recipe->family == host.recipe->family && demand.recipe->edition == host.recipe->edition &&
             count_available(demand) < prestart->count();
    };
    if (std::ranges::any_of(prestarts_, lacks_host)) start_ahead(host.recipe, 1);
  }
}

void Roster::retire_surplus() {
  std::vector<Host*> idle;
  for (Host& host : hosts) {
    if (host.state == HostState::idle) idle.push_back(&host);
  }
  std::ranges::sort(idle, std::greater(), &Host::deadline);
  for (std::size_t rank = most_idle_; rank < idle.size(); ++rank) idle[rank]->retire();
}

void Roster::forget_removed_segments() {
  for (const shm::SegmentId segment : memory.take_removed()) {
    for (Host& host : hosts) {
      if (!host.ledger.forget(segment)) continue;
      host.queue(Forget{segment});
      host.flush();
    }
  }
}

Clock::time_point Roster::tick() {
  for (auto host = hosts.begin(); host != hosts.end();) {
    const bool exited = host->watch.exit() != nullptr;  // First, so that its last messages are read.
    pump(*host);
    if (exited) {
      bury(*host);
      host = hosts.erase(host);
      continue;
    }
    host->flush();
    if (host->deadline <= Clock::now()) host->retire();
    ++host;
  }
  retire_surplus();
  for (Employer* employer : employers_) employer->on_tick();
  auto next = memory.trim(limits_.idle_segment);
  forget_removed_segments();
  for (const Host& host : hosts) next = std::min(next, host.deadline);
  ticked.notify_all();
  return next;
}

}  // namespace spawnloader::workers
