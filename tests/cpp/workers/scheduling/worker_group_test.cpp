#include "support.hpp"

namespace spawnloader::testing {
namespace {

TEST(Crew, DeliversInOrderWhenWorkersFinishOutOfOrder) {
  HostPool pool;
  Crew crew(pool, options(3), payloads(3));
  const auto task = [](int number) {
    return (number % 3 == 0 ? "sleep 5 " : "") + fill(100, number) + fill(50'000, number);
  };
  for (int number = 0; number < 6; ++number) crew.submit(task(number));
  for (int number = 0; number < 30; ++number) {
    const Batch batch = next_batch(crew);
    EXPECT_EQ(batch.worker, static_cast<std::size_t>(number % 3));
    EXPECT_TRUE(batch.is_filled_with(number));
    if (number + 6 < 30) crew.submit(task(number + 6));
  }
  expect<Finished>(crew);
}

TEST(Crew, OutOfOrderIsNotHeldUpByAStuckWorker) {
  HostPool pool;
  auto unordered = options(2);
  unordered.schedule = {.workers = 2, .prefetch = 1, .in_order = false};
  Crew crew(pool, unordered, payloads(2));
  crew.submit("hang");
  for (int number = 0; number < 5; ++number) EXPECT_TRUE(round_trip(crew, fill(20'000, number)).is_filled_with(number));
}

TEST(Crew, CarriesMessagesLargerThanItsRingsAndNotesComeFirst) {
  HostPool pool;
  Crew crew(pool, options(1), payloads(1));
  const std::string task = "note 3000000" + std::string(2'000'000, ' ');
  for (int repeat = 0; repeat < 2; ++repeat) {
    crew.submit(task);
    EXPECT_EQ(expect<Note>(crew).payload.size(), 3'000'000U);
    EXPECT_TRUE(next_batch(crew).text.ends_with(task));
  }
}

TEST(Crew, RestartRunsTheOldTasksAndDropsTheirResults) {
  HostPool pool;
  Crew crew(pool, options(1), payloads(1));
  crew.submit("sleep 20 " + fill(20'000, 1));
  crew.submit("exhausted");
  crew.restart("");
  const Batch batch = round_trip(crew, fill(20'000, 2));
  EXPECT_TRUE(batch.is_filled_with(2));
  EXPECT_TRUE(batch.text.starts_with("3 "));
}

TEST(Crew, ManyThreadsMayRunCrewsOfOnePool) {
  HostPool pool;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&pool, thread] {
      for (int epoch = 0; epoch < 10; ++epoch) {
        Crew crew(pool, options(2), payloads(2));
        for (int number = 0; number < 4; ++number) crew.submit(fill(30'000, thread * 16 + number));
        for (int number = 0; number < epoch % 5; ++number)
          EXPECT_TRUE(next_batch(crew).is_filled_with(thread * 16 + number));
      }
    });
  }
}

TEST(Crew, HasNoCeilingAtSixtyFourWorkers) {
  HostPool pool;
  Crew crew(pool, options(100), payloads(100));
  for (int number = 0; number < 200; ++number) crew.submit(fill(20'000, number));
  for (int number = 0; number < 200; ++number) ASSERT_TRUE(next_batch(crew).is_filled_with(number));
}

std::int64_t host_for(HostPool& pool, const Demand& demand, const std::string& payload = "") {
  Crew crew(pool, options(1, demand), payloads(1, payload));
  const std::int64_t pid = pid_of(crew, 0);
  EXPECT_TRUE(round_trip(crew, fill(10, 1)).is_filled_with(1));
  finish(crew);
  return pid;
}

TEST(Hosts, StayWarmBetweenCrews) {
  HostPool pool;
  pool.reserve(fake_demand(), 1);
  eventually([&] { return count(pool, HostState::idle) == 1; });
  const std::int64_t reserved = pool.view().hosts.at(0).pid;
  EXPECT_EQ(host_for(pool, fake_demand()), reserved);
  EXPECT_EQ(host_for(pool, fake_demand()), reserved);
}

TEST(Hosts, ThatServedATagServeOnlyThatTag) {
  HostPool pool;
  Demand tagged = fake_demand();
  tagged.tag = "a";
  const std::int64_t first = host_for(pool, tagged);
  EXPECT_NE(host_for(pool, fake_demand()), first);
  EXPECT_EQ(host_for(pool, tagged), first);
}

TEST(Hosts, AreNewEachTimeWithoutReuse) {
  HostPool pool;
  Demand fresh = fake_demand();
  fresh.reuse = false;
  for (int repeat = 0; repeat < 3; ++repeat) {
    Crew crew(pool, options(1, repeat == 1 ? fresh : fake_demand()), payloads(1));
    EXPECT_TRUE(round_trip(crew, "").text.starts_with(repeat == 2 ? "2 " : "1 "));
    finish(crew);
  }
}

TEST(Hosts, ThatDeclineOrRetireAreReplacedWithoutAWord) {
  HostPool pool;
  for (const std::string payload : {"decline", "unfit"}) {
    for (int repeat = 0; repeat < 5; ++repeat) {
      Crew crew(pool, options(1), payloads(1, payload));
      const Batch batch = round_trip(crew, "");
      EXPECT_TRUE(batch.text.starts_with("1 ") || (payload == "unfit" && repeat == 0));
    }
  }
}

TEST(Hosts, FallBackToTheNextCommand) {
  const Recipe working = *fake_demand().recipe;
  Recipe recipe = working;
  recipe.commands.insert(recipe.commands.begin(), {.program = fake_host_program() + "-missing"});
  HostPool pool;
  host_for(pool, {.recipe = std::make_shared<Recipe>(recipe)});
  EXPECT_EQ(pool.view().hosts.at(0).program, fake_host_program());
}

TEST(Hosts, AndMemoryGoWhenIdle) {
  HostPool pool({.idle_host = 30ms, .idle_segment = 10ms});
  std::optional<Batch> batch;
  {
    Crew crew(pool, options(2), payloads(2));
    batch = round_trip(crew, fill(100'000, 1));
  }
  eventually([&] {
    return std::ranges::none_of(pool.view().hosts, [](const auto& host) { return host.state != HostState::starting; });
  });
  std::this_thread::sleep_for(50ms);  // Until the service thread has no timer left.
  EXPECT_TRUE(batch->is_filled_with(1));
  batch.reset();
  eventually([&] { return pool.view().capacity == 0 && pool.view().hosts.empty(); });
}

TEST(Hosts, AreShedUnlessEmployed) {
  HostPool pool;
  Crew crew(pool, options(1), payloads(1));
  pool.reserve(fake_demand(), 3);
  EXPECT_TRUE(pool.shed());
  EXPECT_EQ(pool.view().hosts.size(), 1U);
  EXPECT_TRUE(round_trip(crew, fill(10, 4)).is_filled_with(4));
}

}  // namespace
}  // namespace spawnloader::testing
