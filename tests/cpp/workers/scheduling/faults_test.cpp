// Tests that a worker's crash, hang or invalid message is reported and leaks nothing.
#include <algorithm>
#include <random>

#include "support.hpp"
#include "workers/os/host_setup.hpp"

namespace spawnloader::testing {
namespace {

class FaultTable : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(FaultTable, GivesADeathAndLeavesNothing) {
  const auto& [stage, fault] = GetParam();
  HostPool pool;
  std::optional<Batch> held;
  {
    WorkerGroup healthy(pool, options(1), payloads(1));
    held = round_trip(healthy, fill(100'000, 9));
  }
  WorkerGroup group(pool, options(1, fake_requirements(stage == "starting" ? fault : "none")),
                    payloads(1, stage + " " + fault));
  group.submit(fill(100'000, 1));
  if (fault == "hang") {
    EXPECT_TRUE(std::holds_alternative<Nothing>(group.next(shm::Clock::now() + 100ms)));
    group.kill(0);
  }
  const Activity last = expect<Death>(group).activity;
  EXPECT_EQ(last.task, fill(100'000, 1));
  EXPECT_NE(last.exit.value().code, 0);
  if (fault == "exit") {
    EXPECT_EQ(last.exit.value().code, 3);
    EXPECT_EQ(last.stage,
              stage == "starting" ? Stage::starting : (stage == "loading" ? Stage::loading : Stage::sample));
  }
  EXPECT_TRUE(pool.release_idle());
  EXPECT_TRUE(held->is_filled_with(9));
  held.reset();
  EXPECT_EQ(pool.view().used, 0U);
  EXPECT_TRUE(pool.view().hosts.empty());
}

INSTANTIATE_TEST_SUITE_P(Each, FaultTable,
                         ::testing::Combine(::testing::Values("starting", "loading", "sample", "lease", "message"),
                                            ::testing::Values("exit", "abort", "hang")),
                         [](const auto& each) { return std::get<1>(each.param) + "_at_" + std::get<0>(each.param); });

TEST(Faults, ADeathIsSeenWhileAnotherWorkerIsAwaited) {
  HostPool pool;
  WorkerGroup group(pool, options(2), payloads(2));
  group.submit("hang");
  group.submit("exit");
  EXPECT_EQ(expect<Death>(group).activity.worker, 1U);
}

TEST(Faults, AMissingProgramIsNamed) {
  HostPool pool;
  const HostRequirements requirements{
      .launch = std::make_shared<LaunchSpec>(LaunchSpec{.commands = {{.program = fake_host_program() + "-gone"}}})};
  WorkerGroup group(pool, options(2, requirements), payloads(2));
  group.submit("");
  const Exit exit = expect<Death>(group).activity.exit.value();
  EXPECT_EQ(exit.code, exit_cannot_serve);
  EXPECT_NE(exit.description.find("-gone"), std::string::npos);
}

TEST(Faults, AHostThatNamesMemoryItWasNotLeasedIsKilled) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  const Batch held = round_trip(group, fill(100'000, 5));
  group.submit("unleased 1");
  EXPECT_NE(expect<Death>(group).activity.exit.value().description.find("not leased"), std::string::npos);
  EXPECT_TRUE(held.is_filled_with(5));
}

TEST(Faults, AStoppedWorkerKeepsItsLeaseUntilItIsKilled) {
  HostPool pool({.stop_timeout = 300ms});
  WorkerGroup group(pool, options(1), payloads(1));
  group.submit(fill(100'000, 1) + "note 1 hang");
  expect<Note>(group);
  group.stop();
  const auto view = pool.view();
  EXPECT_TRUE(view.used != 0 || view.hosts.empty() || view.hosts[0].state == HostState::starting);
  expect<Finished>(group);
  EXPECT_EQ(pool.view().used, 0U);
}

TEST(Faults, AStoppedWorkerIsKilledOnlyOnceItHasStoppedImporting) {
  HostPool pool({.stop_timeout = 500ms});
  const auto survives = [&](const std::string& commands) {
    WorkerGroup group(pool, options(1), payloads(1));
    group.submit("note 1 " + commands);
    expect<Note>(group);
    const auto pid = pid_of(group, 0);
    group.stop();
    expect<Finished>(group);
    return std::ranges::count(pool.view().hosts, pid, &HostPool::HostView::pid) == 1;
  };
  EXPECT_TRUE(survives("import 40"));
  EXPECT_FALSE(survives("import 5 hang"));
}

TEST(Faults, AGroupOutlivesItsPool) {
  std::optional<HostPool> pool(std::in_place);
  WorkerGroup group(*pool, options(2), payloads(2));
  group.submit("hang");
  pid_of(group, 0);
  pool.reset();
  EXPECT_NE(expect<Death>(group).activity.exit.value().description.find("closed"), std::string::npos);
}

TEST(Faults, KillsAtRandomMomentsGiveNoWrongBatch) {
  HostPool pool;
  std::mt19937 random(5);
  for (int round = 0; round < 30; ++round) {
    WorkerGroup group(pool, options(2), payloads(2));
    const std::jthread killer([&group, worker = random() % 2, delay = random() % 5000] {
      pid_of(group, worker);
      std::this_thread::sleep_for(std::chrono::microseconds(delay));
      group.kill(worker);
    });
    for (int number = 0; number < 4; ++number) group.submit(fill(200'000, number));
    for (int number = 0;;) {
      Event event = group.next();
      if (std::holds_alternative<Death>(event)) break;
      if (auto* delivery = std::get_if<Delivery>(&event)) {
        ASSERT_TRUE(open(std::move(*delivery)).is_filled_with(number));
        group.submit(fill(200'000, 4 + number++));
      }
    }
  }
  EXPECT_TRUE(pool.release_idle());
  EXPECT_EQ(pool.view().capacity, 0U);
}

}  // namespace
}  // namespace spawnloader::testing
