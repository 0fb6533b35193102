// Chooses, starts, retires and replaces hosts, and dispatches their messages.
#include "workers/pool/host_table.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "workers/os/host_setup.hpp"

namespace spawnloader::workers {
namespace {

using shm::Clock;

// Several iterators may be under way at once in each epoch, as when validation runs in the middle of one.
constexpr std::size_t idle_groups = 3;
// Resetting takes milliseconds, so this limit only catches a host that is stuck.
constexpr auto reset_limit = std::chrono::minutes(1);
// A stopped worker may go on importing for this long, because a sample might import without end.
constexpr auto import_limit = std::chrono::minutes(1);

bool is_unassigned(const Host& host) {
  return host.claim.owner == nullptr && (host.state == HostState::idle || host.state == HostState::starting);
}

WorkerRef holder_of(const Host& host) { return host.claim.owner != nullptr ? host.claim : host.current; }

// The host with the lowest result is chosen. Those that are ready soonest come first, then those that have done their
// imports, and then the most recently used, so that surplus hosts time out.
auto preference(const Host& host) {
  return std::tuple(host.state != HostState::idle, !host.used, -host.deadline.time_since_epoch().count());
}

void require(bool condition) {
  if (!condition) throw shm::Corruption("a message arrived in the wrong state");
}

}  // namespace

void require_command(const HostRequirements& requirements) {
  if (!requirements.launch || requirements.launch->commands.empty())
    throw std::invalid_argument("a host needs at least one launch command");
}

void HostTable::remove(HostOwner& owner) {
  owners_.erase(&owner);
  for (Host& host : hosts) {
    if (host.current.owner == &owner) host.current = {};
  }
}

Host& HostTable::start(const std::shared_ptr<const LaunchSpec>& launch) {
  if (closed) throw std::system_error(std::make_error_code(std::errc::operation_canceled), "the pool is closed");
  const auto command = std::find_if(launch->commands.begin(), launch->commands.end() - 1,
                                    [&](const Command& each) { return !broken_programs_.contains(each.program); });
  return hosts.emplace_back(launch, *command, memory, doorbell);
}

void HostTable::retire_other_versions(const LaunchSpec& launch) {
  for (Host& host : hosts) {
    if (is_unassigned(host) && host.launch->kind == launch.kind && host.launch->version != launch.version)
      host.retire();
  }
}

Host& HostTable::acquire(const HostRequirements& requirements, WorkerRef worker) {
  retire_other_versions(*requirements.launch);
  Host* best = nullptr;
  for (Host& host : hosts) {
    if (host.suits(requirements) && (best == nullptr || preference(host) < preference(*best))) best = &host;
  }
  if (best == nullptr) best = &start(requirements.launch);
  best->claim = worker;
  best->returns = requirements.reuse && !requirements.persistent;
  best->prestart_slot.reset();
  return *best;
}

bool HostTable::has_used_host(const HostRequirements& requirements) const {
  return std::ranges::any_of(hosts, [&](const Host& host) { return host.used && host.suits(requirements); });
}

bool HostTable::has_host(const HostRequirements& requirements) const {
  return std::ranges::any_of(hosts, [&](const Host& host) { return host.suits(requirements); });
}

void HostTable::reclaim_one(const HostRequirements& requirements, const HostOwner& asking) {
  for (Host& host : hosts) {
    if (holder_of(host).owner == &asking || !host.will_suit(requirements)) continue;
    if (has_used_host(requirements)) return;
    read_messages(host);  // Results wake nobody unless their group is being waited for.
    const WorkerRef holder = holder_of(host);
    if (holder.owner != nullptr) holder.owner->release_if_finished(holder.worker);
  }
}

std::size_t HostTable::count_returning(const HostRequirements& requirements, const HostOwner* asking) const {
  return static_cast<std::size_t>(std::ranges::count_if(
      hosts, [&](const Host& host) { return host.will_suit(requirements) && holder_of(host).owner != asking; }));
}

void HostTable::begin_if_idle(Host& host) {
  if (host.state != HostState::idle || host.claim.owner == nullptr) return;
  host.current = std::exchange(host.claim, {});
  host.state = HostState::serving;
  host.holds_dataset = true;
  host.deadline = shm::never;
  host.channel.status().ending = 0;
  host.current.owner->on_idle(host.current.worker, host);
}

bool HostTable::release(Host& host, WorkerRef worker) {
  if (host.claim == worker) {
    host.claim = {};
    return false;
  }
  if (host.state == HostState::serving) {
    host.state = HostState::draining;
    host.replace_on_exit = true;
    host.released = Clock::now();
    host.deadline = host.released + limits_.stop_timeout;
    host.seen_progress = host.channel.status().progress;
    host.channel.status().ending = 1;
    if (std::exchange(host.awaits_grant, false)) host.queue(Grant::refuse("the iterator has been closed"));
    host.queue(End{});
    host.flush();
    doorbell->ring();  // The service thread must see the new deadline.
  }
  return true;
}

void HostTable::reserve(const HostRequirements& requirements, std::size_t count) {
  require_command(requirements);
  expect_group(count);
  retire_other_versions(*requirements.launch);
  for (std::size_t have = count_available(requirements); have < count; ++have) start(requirements.launch);
}

std::size_t HostTable::count_available(const HostRequirements& requirements) const {
  const auto free = std::ranges::count_if(hosts, [&](const Host& host) { return host.suits(requirements); });
  return static_cast<std::size_t>(free) + count_returning(requirements);
}

void HostTable::replenish() {
  for (const Prestart* prestart : prestarts_) {
    const HostRequirements& requirements = prestart->requirements();
    if (!requirements.reuse) continue;  // Such hosts are replaced as they exit.
    start_ahead(requirements, prestart->count() - std::min(prestart->count(), count_available(requirements)));
  }
}

void HostTable::add(const Prestart& prestart) {
  const HostRequirements& requirements = prestart.requirements();
  require_command(requirements);
  expect_group(std::min(prestart.count(), limits_.prestarted_hosts));
  retire_other_versions(*requirements.launch);
  start_ahead(requirements, prestart.count() - std::min(prestart.count(), count_available(requirements)));
  prestarts_.insert(&prestart);
  continue_light_prestarts();
}

void HostTable::continue_light_prestarts() {
  constexpr std::size_t per_core = 4;
  for (const Prestart* prestart : prestarts_) {
    const auto starting = std::ranges::count(hosts, HostState::starting, &Host::state);
    const auto alive = std::ssize(hosts) - std::ranges::count(hosts, HostState::leaving, &Host::state);
    const bool has_spare_core = std::cmp_less(starting + 1, limits_.prestarted_hosts);  // One is the trainer's.
    if (prestart->is_light() && has_spare_core && std::cmp_less(alive, prestart->count()) &&
        prestart->count() <= per_core * limits_.prestarted_hosts) {
      expect_group(prestart->count());
      start_ahead(prestart->requirements(), 1, per_core);
    }
  }
}

void HostTable::remove(const Prestart& prestart) {
  prestarts_.erase(&prestart);
  retire_needless_prestarts();
}

void HostTable::retire_needless_prestarts() {
  // The newest hosts go first, because they are furthest from being ready.
  for (auto host = hosts.rbegin(); host != hosts.rend(); ++host) {
    if (host->prestart_slot && !is_needed_by_a_prestart(*host)) host->retire();
  }
}

bool HostTable::is_needed_by_a_prestart(const Host& host) const {
  return std::ranges::any_of(prestarts_, [&](const Prestart* prestart) {
    const HostRequirements& requirements = prestart->requirements();
    return host.suits(requirements) &&
           count_available(requirements) - count_returning(requirements) <= prestart->count();
  });
}

void HostTable::start_ahead(const HostRequirements& requirements, std::size_t count, std::size_t per_core) {
  // A program that makes and drops loaders in a loop must not start processes faster than they exit.
  const auto cancelled = [](const Host& host) { return host.state == HostState::leaving && !host.used; };
  if (count == 0 || std::cmp_greater(std::ranges::count_if(hosts, cancelled), 2 * limits_.prestarted_hosts)) return;
  // A quarter of the free memory is left for the trainer, which has usually not built its model yet.
  const std::uint64_t host_bytes = requirements.host_bytes != 0 ? requirements.host_bytes : limits_.host_bytes;
  const auto fit = static_cast<std::size_t>(memory_headroom() / 4 * 3 / host_bytes);
  try {
    for (; count > 0; --count) {
      auto slot = PrestartSlot::take(std::min(per_core * limits_.prestarted_hosts, fit));
      if (!slot) return;
      start(requirements.launch).prestart_slot = std::move(slot);
    }
  } catch (const std::system_error&) {
    return;  // A group that needs a host will try again, and can report the error.
  }
}

void HostTable::expect_group(std::size_t workers) { max_idle_ = std::max(max_idle_, idle_groups * workers); }

bool HostTable::release_idle() {
  memory.trim({});
  forget_removed_segments();
  for (Host& host : hosts) {
    if (is_unassigned(host)) host.retire();
    if (host.state == HostState::draining && host.claim.owner == nullptr) host.reusable = false;
    host.replace_on_exit = false;
  }
  return std::ranges::any_of(hosts, [](const Host& host) {
    return host.state == HostState::leaving || (host.state == HostState::draining && !host.reusable);
  });
}

void HostTable::close() {
  closed = true;
  for (Host& host : hosts) {
    if (host.state == HostState::serving) release(host, host.current);
  }
}

void HostTable::read_messages(Host& host) {
  if (!host.fault.empty()) return;
  try {
    while (auto message = host.receive()) handle(host, std::move(*message));
  } catch (const shm::Corruption& error) {
    host.retire(std::string("sent an invalid message and was killed: ") + error.what());
  } catch (const std::bad_alloc&) {
    host.retire("was killed, because the trainer had no memory for its message");
  }
}

void HostTable::handle(Host& host, HostMessage message) {
  const bool serving = host.state == HostState::serving;
  HostOwner* const owner = host.current.owner;
  if (auto* result = std::get_if<Result>(&message)) {
    ++results_;
    auto blocks = host.leases.finish_task(*result);
    if (serving) owner->on_result(host.current.worker, std::move(*result), std::move(blocks));
  } else if (const auto* release = std::get_if<Release>(&message)) {
    host.leases.release(release->piece);
  } else if (std::holds_alternative<Hello>(message)) {
    host.sent_hello = true;
  } else if (std::holds_alternative<Idle>(message)) {
    require(!serving && host.state != HostState::idle);
    if (host.state != HostState::leaving) become_idle(host);
  } else if (std::holds_alternative<Dropped>(message)) {
    require(!serving);
    host.holds_dataset = false;
    if (host.state == HostState::draining) host.deadline = Clock::now() + reset_limit;
    retire_needless_prestarts();  // This host can take the place of one that was started while it served.
    if (owner != nullptr) owner->on_message(std::exchange(host.current, {}).worker, std::move(message));
  } else if (std::holds_alternative<LeaseRequest>(message) && !serving) {
    host.queue(Grant::refuse("the iterator has been closed"));
    host.flush();
  } else if (owner != nullptr) {
    owner->on_message(host.current.worker, std::move(message));
  }
}

void HostTable::become_idle(Host& host) {
  require(host.current.owner == nullptr);
  host.owner_doorbell.reset();
  host.warm = true;
  if (!host.reusable) {
    host.retire();
    return;
  }
  host.replace_on_exit = false;
  host.state = HostState::idle;
  host.deadline = Clock::now() + limits_.idle_host;
  host.seen_results = results_;
  begin_if_idle(host);
  if (host.prestart_slot) continue_light_prestarts();
}

void HostTable::handle_exit(Host& host) {
  Exit exit = *host.monitor.exit();
  if (!host.fault.empty()) exit.description = host.fault;
  const bool ours = host.state == HostState::leaving;
  const bool cannot_serve = !host.warm && !ours && (!host.sent_hello || exit.crashed || exit.code == exit_cannot_serve);
  const bool fall_back = cannot_serve && host.program != host.launch->commands.back().program;
  if (fall_back) broken_programs_.insert(host.program);

  host.state = HostState::leaving;
  host.prestart_slot.reset();
  host.leases.clear();
  if (host.current.owner != nullptr) host.current.owner->on_exit(host.current.worker, host, exit, true);
  if (host.claim.owner != nullptr) {
    host.claim.owner->on_exit(host.claim.worker, host, exit, fall_back || host.warm);
  } else if ((fall_back || host.replace_on_exit) && !closed) {
    const auto lacks_host = [&](const Prestart* prestart) {
      const HostRequirements& requirements = prestart->requirements();
      return are_alike(*requirements.launch, *host.launch) && count_available(requirements) < prestart->count();
    };
    const auto lacking = std::ranges::find_if(prestarts_, lacks_host);
    if (lacking != prestarts_.end()) start_ahead((*lacking)->requirements(), 1);
  }
}

// A host that is killed in the middle of its imports is replaced by one that begins them again. With short iterators,
// such as Lightning's sanity check, it might never become ready.
void HostTable::handle_deadline(Host& host) const {
  const auto now = Clock::now();
  const bool will_be_kept = host.state == HostState::draining && host.reusable && !closed;
  if (will_be_kept && now < host.released + import_limit && host.has_advanced()) {
    host.deadline = now + limits_.stop_timeout;
  } else if (host.state == HostState::idle && host.used && std::exchange(host.seen_results, results_) != results_ &&
             is_needed_by_a_prestart(host)) {
    host.deadline = now + limits_.idle_host;  // It waits for the next validation, say, through a long epoch.
  } else {
    host.retire();
  }
}

void HostTable::retire_surplus() {
  std::vector<Host*> idle;
  for (Host& host : hosts) {
    if (host.state == HostState::idle) idle.push_back(&host);
  }
  std::ranges::sort(idle, std::greater(), &Host::deadline);
  for (std::size_t rank = max_idle_; rank < idle.size(); ++rank) idle[rank]->retire();
}

void HostTable::forget_removed_segments() {
  for (const shm::SegmentId segment : memory.take_removed()) {
    for (Host& host : hosts) {
      if (!host.leases.forget(segment)) continue;
      host.queue(Forget{segment});
      host.flush();
    }
  }
}

Clock::time_point HostTable::tick() {
  for (auto host = hosts.begin(); host != hosts.end();) {
    // The exit is checked before reading, so that no last message is missed.
    const bool exited = host->monitor.exit() != nullptr;
    read_messages(*host);
    if (exited) {
      handle_exit(*host);
      host = hosts.erase(host);
      continue;
    }
    host->flush();
    if (host->deadline <= Clock::now()) handle_deadline(*host);
    ++host;
  }
  retire_surplus();
  auto next = shm::never;
  for (HostOwner* owner : owners_) next = std::min(next, owner->on_tick());
  next = std::min(next, memory.trim(limits_.idle_segment));
  forget_removed_segments();
  for (const Host& host : hosts) next = std::min(next, host.deadline);
  ticked.notify_all();
  return next;
}

}  // namespace spawnloader::workers
