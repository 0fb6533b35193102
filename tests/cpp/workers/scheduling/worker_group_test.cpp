// Tests that a worker group delivers its tasks' results.
#include "support.hpp"

namespace spawnloader::testing {
namespace {

TEST(WorkerGroup, DeliversInOrderWhenWorkersFinishOutOfOrder) {
  HostPool pool;
  WorkerGroup group(pool, options(3), payloads(3));
  const auto task = [](int number) {
    return (number % 3 == 0 ? "sleep 5 " : "") + fill(100, number) + fill(50'000, number);
  };
  for (int number = 0; number < 6; ++number) group.submit(task(number));
  for (int number = 0; number < 30; ++number) {
    const Batch batch = next_batch(group);
    EXPECT_EQ(batch.worker, static_cast<std::size_t>(number % 3));
    EXPECT_TRUE(batch.is_filled_with(number));
    if (number + 6 < 30) group.submit(task(number + 6));
  }
  expect<Finished>(group);
}

TEST(WorkerGroup, OutOfOrderIsNotHeldUpByAStuckWorker) {
  HostPool pool;
  auto unordered = options(2);
  unordered.schedule = {.workers = 2, .prefetch = 1, .in_order = false};
  WorkerGroup group(pool, unordered, payloads(2));
  group.submit("hang");
  for (int number = 0; number < 5; ++number)
    EXPECT_TRUE(round_trip(group, fill(20'000, number)).is_filled_with(number));
}

TEST(WorkerGroup, CarriesMessagesLargerThanItsRingsAndNotesComeFirst) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  const std::string task = "note 3000000" + std::string(2'000'000, ' ');
  for (int repeat = 0; repeat < 2; ++repeat) {
    group.submit(task);
    EXPECT_EQ(expect<Note>(group).payload.size(), 3'000'000U);
    EXPECT_TRUE(next_batch(group).text.ends_with(task));
  }
}

TEST(WorkerGroup, BeginEpochRunsTheOldTasksAndDropsTheirResults) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  group.submit("sleep 20 " + fill(20'000, 1));
  group.submit("exhausted");
  group.begin_epoch("");
  const Batch batch = round_trip(group, fill(20'000, 2));
  EXPECT_TRUE(batch.is_filled_with(2));
  EXPECT_TRUE(batch.text.starts_with("3 "));
}

TEST(WorkerGroup, ManyThreadsMayRunGroupsOfOnePool) {
  HostPool pool;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&pool, thread] {
      for (int epoch = 0; epoch < 10; ++epoch) {
        WorkerGroup group(pool, options(2), payloads(2));
        for (int number = 0; number < 4; ++number) group.submit(fill(30'000, thread * 16 + number));
        for (int number = 0; number < epoch % 5; ++number)
          EXPECT_TRUE(next_batch(group).is_filled_with(thread * 16 + number));
      }
    });
  }
}

TEST(WorkerGroup, AllWorkersServeWhenTheyStartOneAtATime) {
  HostPool pool;
  auto staged = options(4);
  staged.max_starting = 1;
  WorkerGroup group(pool, staged, payloads(4));
  for (int number = 0; number < 4; ++number) group.submit(fill(100, number));
  for (std::size_t number = 0; number < 4; ++number) EXPECT_EQ(next_batch(group).worker, number);
}

TEST(WorkerGroup, OnlyActiveWorkersGetTasksAndNoneIsLostWhenTheirNumberChanges) {
  HostPool pool;
  auto scaled = options(3);
  scaled.schedule.any_worker = true;
  scaled.active_workers = 1;
  WorkerGroup group(pool, scaled, payloads(3));
  const auto next_delivery = [&] {
    Event event = group.next();
    while (std::holds_alternative<NeedsTask>(event)) event = group.next();
    return open(std::get<Delivery>(std::move(event)));
  };
  for (const std::size_t active : {1U, 3U, 1U, 2U}) {
    group.submit("sleep 5 " + fill(20'000, 9));
    group.set_active_workers(active);
    EXPECT_TRUE(next_delivery().is_filled_with(9));
    for (int number = 0; number < 6; ++number) group.submit("sleep 2 " + fill(20'000, number));
    for (int number = 0; number < 6; ++number) {
      const Batch batch = next_delivery();
      EXPECT_TRUE(batch.is_filled_with(number));
      EXPECT_LT(batch.worker, active);
    }
  }
  EXPECT_THROW(group.set_active_workers(0), std::invalid_argument);
}

TEST(WorkerGroup, HasNoCeilingAtSixtyFourWorkers) {
  HostPool pool;
  WorkerGroup group(pool, options(100), payloads(100));
  for (int number = 0; number < 200; ++number) group.submit(fill(20'000, number));
  for (int number = 0; number < 200; ++number) ASSERT_TRUE(next_batch(group).is_filled_with(number));
}

}  // namespace
}  // namespace spawnloader::testing
