// Tests the lifetime of batch memory, its limit, and what happens when the system has none.
#include <random>

#include "shm/usage.hpp"
#include "support.hpp"

namespace spawnloader::testing {
namespace {

constexpr std::size_t megabyte = std::size_t{1} << 20;

// Runs `batches` tasks with full prefetch and hands each batch to `use`.
void stream(WorkerGroup& group, int in_flight, int batches, const auto& task, const auto& use) {
  for (int number = 0; number < in_flight; ++number) group.submit(task(number));
  for (int number = 0; number < batches; ++number) {
    Batch batch = next_batch(group);
    if (number + in_flight < batches) group.submit(task(number + in_flight));
    use(number, std::move(batch));
  }
}

TEST(Memory, KeptBatchesAreNeverOverwrittenAndOutliveThePool) {
  std::vector<std::pair<int, Batch>> kept;
  {
    HostPool pool;
    WorkerGroup group(pool, options(2), payloads(2));
    std::mt19937 random(1);
    const auto task = [&](int number) {
      return fill(1 + random() % 300'000, number) + fill(1 + random() % 20'000, number);
    };
    stream(group, 4, 300, task, [&](int number, Batch batch) {
      kept.emplace_back(number, std::move(batch));
      if (random() % 3 != 0) kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(random() % kept.size()));
    });
  }
  EXPECT_GT(kept.size(), 50U);
  for (const auto& [number, batch] : kept) EXPECT_TRUE(batch.is_filled_with(number));
}

TEST(Memory, BlocksMayBeDroppedOnAnyThread) {
  HostPool pool;
  WorkerGroup group(pool, options(2), payloads(2));
  std::vector<std::jthread> threads;
  stream(
      group, 4, 60, [](int number) { return fill(50'000, number); },
      [&](int number, Batch batch) {
        threads.emplace_back([number, held = std::move(batch)] { EXPECT_TRUE(held.is_filled_with(number)); });
      });
  threads.clear();
  EXPECT_EQ(pool.view().used, 0U);
}

TEST(Memory, SteadyStateMakesNoKernelObject) {
  HostPool pool;
  WorkerGroup group(pool, options(2), payloads(2));
  std::uint64_t steady = 0;
  stream(
      group, 4, 200, [](int number) { return fill(2 * megabyte, number); },
      [&](int number, const Batch& /*batch*/) {
        if (number == 20) steady = shm::usage().objects_made;
      });
  EXPECT_EQ(shm::usage().objects_made, steady);
}

TEST(Memory, AKeptLeafDoesNotPinItsNeighbours) {
  HostPool pool;
  WorkerGroup group(pool, options(2), payloads(2));
  std::vector<Array> labels;
  stream(
      group, 4, 100, [](int number) { return fill(2 * megabyte, number) + fill(10'000, number); },
      [&](int /*number*/, Batch batch) { labels.push_back(std::move(batch.leaves.at(1))); });
  EXPECT_LT(pool.view().capacity, 24 * megabyte);
}

TEST(Memory, ABlockThatTheWorkerStillHoldsIsSentAsACopy) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  {
    const Batch first = round_trip(group, fill(100'000, 1) + "keep");
    const Batch second = round_trip(group, fill(100'000, 2) + "overwrite");
    EXPECT_TRUE(first.is_filled_with(1));
    EXPECT_TRUE(second.is_filled_with(2));
  }
  EXPECT_EQ(pool.view().used, shm::round_up(100'000));
  round_trip(group, "release");
  eventually([&] { return pool.view().used == 0; });
}

TEST(Memory, TheBudgetDelaysLeasesAndCannotDeadlock) {
  for (const std::size_t budget : {std::size_t{1}, 3 * megabyte}) {
    HostPool pool;
    auto limited = options(4);
    limited.max_shared_bytes = budget;
    WorkerGroup group(pool, limited, payloads(4));
    stream(
        group, 8, 40, [](int number) { return fill(megabyte, number); },
        [&](int number, const Batch& batch) {
          EXPECT_TRUE(batch.is_filled_with(number));
          // The budget does not cover the batch that we hold, or the memory leased or reserved for the oldest task.
          EXPECT_LE(pool.view().used, budget + 2 * megabyte);
        });
  }
}

TEST(Memory, ARefusalAtAnyPointIsSurvived) {
  for (int skip = 0; skip < 10; ++skip) {
    HostPool pool;
    shm::inject_memory_failures(skip, 1);
    WorkerGroup group(pool, options(2), payloads(2));
    stream(
        group, 4, 12, [](int number) { return fill(megabyte, number); },
        [&](int number, const Batch& batch) { EXPECT_TRUE(batch.is_filled_with(number)) << skip << batch.text; });
  }
}

TEST(Memory, UnderPressureIdleHostsGoAndThenPrefetchingDoes) {
  HostPool pool;
  WorkerGroup group(pool, options(3), payloads(3));
  pool.reserve(fake_requirements(), 2);
  // There is room for the held batch and one more. The first task is slow, so that the others would take all that room.
  shm::inject_memory_failures(2, 1'000'000);
  stream(
      group, 6, 12, [](int number) { return (number == 0 ? "sleep 100 " : "") + fill(megabyte, number); },
      [&](int number, const Batch& batch) { EXPECT_TRUE(batch.is_filled_with(number)) << batch.text; });
  EXPECT_EQ(pool.view().hosts.size(), 3U);
}

TEST(Memory, WhenNothingHelpsTheErrorGivesTheSizesAndTheGroupGoesOn) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  shm::inject_memory_failures(0, 1'000'000);
  const Batch refused = round_trip(group, fill(megabyte, 1));
  EXPECT_EQ(refused.outcome, Outcome::error);
  for (const char* part : {"1048576 bytes", "commit charge", "commit limit", "batch_size"}) {
    EXPECT_NE(refused.text.find(part), std::string::npos) << refused.text;
  }
  shm::inject_memory_failures(0, 0);
  EXPECT_TRUE(round_trip(group, fill(megabyte, 2)).is_filled_with(2));
}

}  // namespace
}  // namespace spawnloader::testing
