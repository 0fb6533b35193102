// Tests how hosts are reused, replaced and released.
#include "support.hpp"

namespace spawnloader::testing {
namespace {

std::int64_t host_for(HostPool& pool, const HostRequirements& requirements, const std::string& payload = "") {
  WorkerGroup group(pool, options(1, requirements), payloads(1, payload));
  const std::int64_t pid = pid_of(group, 0);
  EXPECT_TRUE(round_trip(group, fill(10, 1)).is_filled_with(1));
  finish(group);
  return pid;
}

TEST(Hosts, StayWarmBetweenGroups) {
  HostPool pool;
  pool.reserve(fake_requirements(), 1);
  eventually([&] { return count(pool, HostState::idle) == 1; });
  const std::int64_t reserved = pool.view().hosts.at(0).pid;
  EXPECT_EQ(host_for(pool, fake_requirements()), reserved);
  EXPECT_EQ(host_for(pool, fake_requirements()), reserved);
}

TEST(Hosts, AreNewEachTimeWithoutReuse) {
  HostPool pool;
  HostRequirements fresh = fake_requirements();
  fresh.reuse = false;
  for (int repeat = 0; repeat < 3; ++repeat) {
    WorkerGroup group(pool, options(1, repeat == 1 ? fresh : fake_requirements()), payloads(1));
    EXPECT_TRUE(round_trip(group, "").text.starts_with(repeat == 2 ? "2 " : "1 "));
    finish(group);
  }
}

TEST(Hosts, ThatDeclineOrRetireAreReplacedSilently) {
  HostPool pool;
  for (const std::string payload : {"decline", "retire"}) {
    for (int repeat = 0; repeat < 5; ++repeat) {
      WorkerGroup group(pool, options(1), payloads(1, payload));
      const Batch batch = round_trip(group, "");
      EXPECT_TRUE(batch.text.starts_with("1 ") || (payload == "retire" && repeat == 0));
    }
  }
}

TEST(Hosts, FallBackToTheNextCommand) {
  const LaunchSpec working = *fake_requirements().launch;
  LaunchSpec launch = working;
  launch.commands.insert(launch.commands.begin(), {.program = fake_host_program() + "-missing"});
  HostPool pool;
  host_for(pool, {.launch = std::make_shared<LaunchSpec>(launch)});
  EXPECT_EQ(pool.view().hosts.at(0).program, fake_host_program());
}

TEST(Hosts, AndMemoryGoWhenIdle) {
  HostPool pool({.idle_host = 30ms, .idle_segment = 10ms});
  std::optional<Batch> batch;
  {
    WorkerGroup group(pool, options(2), payloads(2));
    batch = round_trip(group, fill(100'000, 1));
  }
  eventually([&] {
    return std::ranges::none_of(pool.view().hosts, [](const auto& host) { return host.state != HostState::starting; });
  });
  std::this_thread::sleep_for(50ms);  // This lets the service thread's last timer expire.
  EXPECT_TRUE(batch->is_filled_with(1));
  batch.reset();
  eventually([&] { return pool.view().capacity == 0 && pool.view().hosts.empty(); });
}

TEST(Hosts, GoToAnotherGroupOnceTheirWorkersHaveNothingLeftToDo) {
  for (const bool is_exhausted : {false, true}) {
    HostPool pool;
    WorkerGroup first(pool, options(1), payloads(1));
    const std::int64_t pid = pid_of(first, 0);
    first.submit(is_exhausted ? "exhausted" : "");
    expect<Delivery>(first);
    if (!is_exhausted) first.end_tasks();
    EXPECT_EQ(host_for(pool, fake_requirements()), pid);
    expect<Finished>(first);
    finish(first);
  }
}

TEST(Hosts, StayWithPersistentWorkers) {
  HostPool pool;
  HostRequirements persistent = fake_requirements();
  persistent.persistent = true;
  WorkerGroup first(pool, options(1, persistent), payloads(1));
  const std::int64_t pid = pid_of(first, 0);
  first.end_tasks();
  EXPECT_NE(host_for(pool, fake_requirements()), pid);
}

TEST(Hosts, AreNotStartedDuringTheDelayUnlessTheGroupIsAwaited) {
  HostPool pool;
  std::optional<WorkerGroup> old(std::in_place, pool, options(1), payloads(1));
  const std::int64_t pid = pid_of(*old, 0);
  WorkerGroup::Options delayed = options(1);
  delayed.start_delay = 1h;
  WorkerGroup replacement(pool, delayed, payloads(1));
  EXPECT_EQ(pool.view().hosts.size(), 1U);
  old.reset();
  EXPECT_EQ(pid_of(replacement, 0), pid);
  WorkerGroup beside(pool, delayed, payloads(1));
  EXPECT_TRUE(round_trip(beside, fill(10, 1)).is_filled_with(1));
}

TEST(Hosts, ThatALoaderNeedsStayWhileOthersMakeBatches) {
  HostPool pool({.idle_host = 400ms});
  HostRequirements persistent = fake_requirements();
  persistent.persistent = true;
  WorkerGroup training(pool, options(1, persistent), payloads(1));
  const Prestart validation(pool, fake_requirements(), 1);
  const std::int64_t pid = host_for(pool, fake_requirements());
  for (const auto end = shm::Clock::now() + 600ms; shm::Clock::now() < end;) round_trip(training, "sleep 5");
  EXPECT_EQ(host_for(pool, fake_requirements()), pid);
  eventually([&] { return pool.view().hosts.size() == 1; });
}

TEST(Hosts, AreReleasedUnlessServing) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  pool.reserve(fake_requirements(), 3);
  EXPECT_TRUE(pool.release_idle());
  EXPECT_EQ(pool.view().hosts.size(), 1U);
  EXPECT_TRUE(round_trip(group, fill(10, 4)).is_filled_with(4));
}

}  // namespace
}  // namespace spawnloader::testing
