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
    Crew healthy(pool, options(1), payloads(1));
    held = round_trip(healthy, fill(100'000, 9));
  }
  Crew crew(pool, options(1, fake_demand(stage == "starting" ? fault : "none")), payloads(1, stage + " " + fault));
  crew.submit(fill(100'000, 1));
  if (fault == "hang") {
    EXPECT_TRUE(std::holds_alternative<Nothing>(crew.next(shm::Clock::now() + 100ms)));
    crew.kill(0);
  }
  const Activity last = expect<Death>(crew).activity;
  EXPECT_EQ(last.task, fill(100'000, 1));
  EXPECT_NE(last.exit.value().code, 0);
  if (fault == "exit") {
    EXPECT_EQ(last.exit.value().code, 3);
    EXPECT_EQ(last.stage,
              stage == "starting" ? Stage::starting : (stage == "loading" ? Stage::loading : Stage::sample));
  }
  EXPECT_TRUE(pool.shed());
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
  Crew crew(pool, options(2), payloads(2));
  crew.submit("hang");
  crew.submit("exit");
  EXPECT_EQ(expect<Death>(crew).activity.worker, 1U);
}

TEST(Faults, AMissingProgramIsNamed) {
  HostPool pool;
  const Demand demand{.recipe =
                          std::make_shared<Recipe>(Recipe{.commands = {{.program = fake_host_program() + "-gone"}}})};
  Crew crew(pool, options(2, demand), payloads(2));
  crew.submit("");
  const Exit exit = expect<Death>(crew).activity.exit.value();
  EXPECT_EQ(exit.code, exit_cannot_serve);
  EXPECT_NE(exit.meaning.find("-gone"), std::string::npos);
}

TEST(Faults, AHostThatNamesMemoryItWasNotLeasedIsKilled) {
  HostPool pool;
  Crew crew(pool, options(1), payloads(1));
  const Batch held = round_trip(crew, fill(100'000, 5));
  crew.submit("trespass 1");
  EXPECT_NE(expect<Death>(crew).activity.exit.value().meaning.find("not leased"), std::string::npos);
  EXPECT_TRUE(held.is_filled_with(5));
}

TEST(Faults, ADismissedWorkerKeepsItsLeaseUntilItIsKilled) {
  HostPool pool({.last_sample = 300ms});
  Crew crew(pool, options(1), payloads(1));
  crew.submit(fill(100'000, 1) + "note 1 hang");
  expect<Note>(crew);
  crew.dismiss();
  const auto view = pool.view();
  EXPECT_TRUE(view.used != 0 || view.hosts.empty() || view.hosts[0].state == HostState::starting);
  expect<Finished>(crew);
  EXPECT_EQ(pool.view().used, 0U);
}

TEST(Faults, ACrewOutlivesItsPool) {
  std::optional<HostPool> pool(std::in_place);
  Crew crew(*pool, options(2), payloads(2));
  crew.submit("hang");
  pid_of(crew, 0);
  pool.reset();
  EXPECT_NE(expect<Death>(crew).activity.exit.value().meaning.find("closed"), std::string::npos);
}

TEST(Faults, KillsAtRandomMomentsGiveNoWrongBatch) {
  HostPool pool;
  std::mt19937 random(5);
  for (int round = 0; round < 30; ++round) {
    Crew crew(pool, options(2), payloads(2));
    const std::jthread killer([&crew, worker = random() % 2, delay = random() % 5000] {
      pid_of(crew, worker);
      std::this_thread::sleep_for(std::chrono::microseconds(delay));
      crew.kill(worker);
    });
    for (int number = 0; number < 4; ++number) crew.submit(fill(200'000, number));
    for (int number = 0;;) {
      Event event = crew.next();
      if (std::holds_alternative<Death>(event)) break;
      if (auto* delivery = std::get_if<Delivery>(&event)) {
        ASSERT_TRUE(open(std::move(*delivery)).is_filled_with(number));
        crew.submit(fill(200'000, 4 + number++));
      }
    }
  }
  EXPECT_TRUE(pool.shed());
  EXPECT_EQ(pool.view().capacity, 0U);
}

}  // namespace
}  // namespace spawnloader::testing
