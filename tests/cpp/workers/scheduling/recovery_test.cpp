// Tests restarts of dead workers, working ahead of a slow task, and the counters.
#include <random>

#include "support.hpp"

namespace spawnloader::testing {
namespace {

WorkerGroup::Options restartable_options(std::size_t workers, bool any_worker) {
  WorkerGroup::Options chosen = options(workers);
  chosen.schedule.any_worker = any_worker;
  chosen.survives_deaths = true;
  return chosen;
}

TEST(Recovery, RandomKillsLoseAndRepeatNothing) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    HostPool pool;
    WorkerGroup::Options chosen = restartable_options(3, seed % 2 == 0);
    if (seed >= 2) chosen.max_shared_bytes = 50'000;
    WorkerGroup group(pool, chosen, payloads(3));
    constexpr int total = 60;
    int submitted = 0;
    int deaths = 0;
    while (submitted < 6) group.submit(fill(20'000, submitted++));
    for (int received = 0; received < total;) {
      Event event = group.next();
      if (const auto* death = std::get_if<Death>(&event)) {
        ASSERT_TRUE(death->restartable);
        group.restart(death->activity.worker, "");
        ++deaths;
      } else if (auto* delivery = std::get_if<Delivery>(&event)) {
        ASSERT_TRUE(open(std::move(*delivery)).is_filled_with(received++)) << "seed " << seed;
        if (submitted < total) group.submit(fill(20'000, submitted++));
        if (random() % 8 == 0 || received == 1) group.kill(received == 1 ? delivery->worker : random() % 3);
      }
    }
    EXPECT_TRUE(deaths > 0 || std::holds_alternative<Death>(group.next(shm::Clock::now() + 1s)));
  }
}

TEST(Recovery, ADeathComesAfterTheWorkersOwnBatchesAndRepeatsUntilItIsRestarted) {
  HostPool pool;
  WorkerGroup group(pool, restartable_options(1, false), payloads(1));
  group.submit(fill(10, 1));
  group.submit("exit");
  eventually([&] { return pool.view().hosts.empty(); });
  EXPECT_TRUE(next_batch(group).is_filled_with(1));
  EXPECT_EQ(expect<Death>(group).activity.task, "exit");
  group.begin_epoch("");
  group.submit(fill(10, 2));
  EXPECT_TRUE(expect<Death>(group).restartable);
  group.restart(0, "");
  EXPECT_TRUE(next_batch(group).is_filled_with(2));  // The old epoch's task would have killed this one too.
}

TEST(AnyWorker, OthersWorkAheadOfAStuckOneUpToALimit) {
  HostPool pool;
  WorkerGroup::Options chosen = restartable_options(2, true);
  chosen.schedule.prefetch = 1;
  WorkerGroup group(pool, chosen, payloads(2));
  group.submit("hang");
  for (int more = 0; more < 15; ++more) {
    expect<NeedsTask>(group);
    group.submit(fill(10, 1));
  }
  eventually([&] {
    EXPECT_TRUE(std::holds_alternative<Nothing>(group.next({})));
    const WorkerCounters counters = group.counters();
    return counters.workers[0].batches + counters.workers[1].batches == 15;
  });
  EXPECT_EQ(group.oldest_unanswered(), 0U);
}

TEST(WorkerCounters, NamesTheSlowestTask) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  for (int task = 0; task < 9; ++task) round_trip(group, task == 4 ? "sleep 300" : "");
  const WorkerCounters counters = group.counters();
  EXPECT_EQ(counters.deliveries, 9U);
  EXPECT_EQ(counters.slowest.at(0).task, "sleep 300");
  EXPECT_GE(counters.workers[0].timings.samples, 250'000'000U);
}

}  // namespace
}  // namespace spawnloader::testing
