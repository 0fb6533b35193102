#include <random>

#include "support.hpp"

namespace spawnloader::testing {
namespace {

Crew::Options surviving(std::size_t workers, bool any_worker) {
  Crew::Options chosen = options(workers);
  chosen.schedule.any_worker = any_worker;
  chosen.survives_deaths = true;
  return chosen;
}

TEST(Recovery, RandomKillsLoseAndRepeatNothing) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    HostPool pool;
    Crew::Options chosen = surviving(3, seed % 2 == 0);
    if (seed >= 2) chosen.max_shared_bytes = 50'000;
    Crew crew(pool, chosen, payloads(3));
    constexpr int total = 60;
    int submitted = 0;
    int deaths = 0;
    while (submitted < 6) crew.submit(fill(20'000, submitted++));
    for (int received = 0; received < total;) {
      Event event = crew.next();
      if (const auto* death = std::get_if<Death>(&event)) {
        ASSERT_TRUE(death->replaceable);
        crew.replace(death->activity.worker, "");
        ++deaths;
      } else if (auto* delivery = std::get_if<Delivery>(&event)) {
        ASSERT_TRUE(open(std::move(*delivery)).is_filled_with(received++)) << "seed " << seed;
        if (submitted < total) crew.submit(fill(20'000, submitted++));
        if (random() % 8 == 0 || received == 1) crew.kill(received == 1 ? delivery->worker : random() % 3);
      }
    }
    EXPECT_TRUE(deaths > 0 || std::holds_alternative<Death>(crew.next(shm::Clock::now() + 1s)));
  }
}

TEST(Recovery, ADeathComesAfterTheWorkersOwnBatchesAndRepeatsUntilItIsReplaced) {
  HostPool pool;
  Crew crew(pool, surviving(1, false), payloads(1));
  crew.submit(fill(10, 1));
  crew.submit("exit");
  eventually([&] { return pool.view().hosts.empty(); });
  EXPECT_TRUE(next_batch(crew).is_filled_with(1));
  EXPECT_EQ(expect<Death>(crew).activity.task, "exit");
  crew.restart("");
  crew.submit(fill(10, 2));
  EXPECT_TRUE(expect<Death>(crew).replaceable);
  crew.replace(0, "");
  EXPECT_TRUE(next_batch(crew).is_filled_with(2));  // The old epoch's task would have killed this one too.
}

TEST(AnyWorker, OthersWorkAheadOfAStuckOneUpToALimit) {
  HostPool pool;
  Crew::Options chosen = surviving(2, true);
  chosen.schedule.prefetch = 1;
  Crew crew(pool, chosen, payloads(2));
  crew.submit("hang");
  for (int more = 0; more < 15; ++more) {
    expect<Hungry>(crew);
    crew.submit(fill(10, 1));
  }
  eventually([&] {
    EXPECT_TRUE(std::holds_alternative<Nothing>(crew.next({})));
    const Tally tally = crew.tally();
    return tally.workers[0].batches + tally.workers[1].batches == 15;
  });
  EXPECT_EQ(crew.oldest_unanswered(), 0U);
}

TEST(Tally, NamesTheSlowestTask) {
  HostPool pool;
  Crew crew(pool, options(1), payloads(1));
  for (int task = 0; task < 9; ++task) round_trip(crew, task == 4 ? "sleep 300" : "");
  const Tally tally = crew.tally();
  EXPECT_EQ(tally.deliveries, 9U);
  EXPECT_EQ(tally.slowest.at(0).task, "sleep 300");
  EXPECT_GE(tally.workers[0].effort.samples, 250'000'000U);
}

}  // namespace
}  // namespace spawnloader::testing
