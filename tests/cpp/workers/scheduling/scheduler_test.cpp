// Tests the order of assignment and delivery, without processes.
#include "workers/scheduling/scheduler.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace spawnloader::workers {
namespace {

// Runs an epoch in which worker w has lengths[w] batches and workers answer at random. Returns who gave each batch.
std::vector<std::size_t> epoch(Scheduler& scheduler, Scheduler::Options options, std::vector<int> lengths,
                               std::mt19937& random) {
  std::vector<std::deque<TaskNumber>> queues(options.workers);
  std::map<TaskNumber, Outcome> outcomes;
  std::vector<std::size_t> order;
  const auto submit = [&] {
    if (const auto task = scheduler.assign()) queues[task->worker].push_back(task->task);
  };
  for (std::size_t task = 0; task < options.workers * options.prefetch; ++task) submit();
  while (!scheduler.empty()) {
    if (const std::size_t worker = random() % options.workers; !queues[worker].empty()) {
      const int left = lengths[worker]--;
      const Outcome ended = left == 0 ? Outcome::exhausted : Outcome::skipped;
      const auto answer = outcomes.emplace(queues[worker].front(), left > 0 ? Outcome::batch : ended).first;
      queues[worker].pop_front();
      EXPECT_TRUE(scheduler.answer(answer->first, answer->second));
    }
    if (const auto turn = random() % 2 == 0 ? scheduler.take() : std::nullopt) {
      if (outcomes.at(turn->task) == Outcome::batch) order.push_back(turn->worker);
      if (outcomes.at(turn->task) != Outcome::skipped) submit();
    }
  }
  return order;
}

TEST(Scheduler, GivesRoundRobinOrderWhateverTheTiming) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Scheduler::Options options{
        .workers = 1 + random() % 5, .prefetch = 1 + random() % 3, .in_order = seed % 3 != 0};
    std::vector<int> lengths(options.workers);
    std::ranges::generate(lengths, [&] { return static_cast<int>(random() % 9); });
    std::vector<std::size_t> expected;
    for (int round = 0; round < 9; ++round) {
      for (std::size_t worker = 0; worker < options.workers; ++worker) {
        if (round < lengths[worker]) expected.push_back(worker);
      }
    }
    Scheduler scheduler(options);
    for (int repeat = 0; repeat < 2; ++repeat, scheduler.begin_epoch()) {
      const auto order = epoch(scheduler, options, lengths, random);
      ASSERT_TRUE(options.in_order ? order == expected : std::ranges::is_permutation(order, expected))
          << "seed " << seed;
    }
  }
}

TEST(Scheduler, OutOfOrderPassesOverABusyWorker) {
  Scheduler scheduler({.workers = 2, .prefetch = 1, .in_order = false});
  scheduler.assign();
  for (TaskNumber task = 1; task < 5; ++task) {
    EXPECT_EQ(scheduler.assign().value().worker, 1U);
    scheduler.answer(task, Outcome::batch);
    EXPECT_EQ(scheduler.take().value().task, task);
  }
  EXPECT_EQ(scheduler.oldest(), 0U);
}

TEST(Scheduler, IgnoresAnswersFromAnEarlierEpoch) {
  Scheduler scheduler({});
  const TaskNumber old = scheduler.assign().value().task;
  scheduler.begin_epoch();
  EXPECT_FALSE(scheduler.answer(old, Outcome::exhausted));
  EXPECT_TRUE(scheduler.assign());
  EXPECT_FALSE(scheduler.take());
}

}  // namespace
}  // namespace spawnloader::workers
