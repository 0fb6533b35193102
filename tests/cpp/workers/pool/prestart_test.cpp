// Tests the limits on hosts that are started before an iterator needs them.
#include "support.hpp"

namespace spawnloader::testing {
namespace {

HostPool::Limits with_cores(std::size_t cores) { return {.prestarted_hosts = cores, .host_bytes = 1}; }

std::size_t alive(const HostPool& pool) {
  return static_cast<std::size_t>(
      std::ranges::count_if(pool.view().hosts, [](const auto& host) { return host.state != HostState::leaving; }));
}

HostRequirements without_reuse() {
  HostRequirements requirements = fake_requirements();
  requirements.reuse = false;
  return requirements;
}

void run_epoch(HostPool& pool, std::size_t workers, const HostRequirements& requirements) {
  WorkerGroup group(pool, options(workers, requirements), payloads(workers));
  for (std::size_t worker = 0; worker < workers; ++worker) EXPECT_EQ(round_trip(group, "").worker, worker);
  finish(group);
}

void await_exits(const HostPool& pool) {
  eventually([&] {
    return std::ranges::all_of(pool.view().hosts, [](const auto& host) { return host.state == HostState::idle; });
  });
}

TEST(Prestart, StartsEveryWorkerThatHasACore) {
  HostPool pool(with_cores(8));
  const Prestart prestart(pool, fake_requirements(), 8);
  EXPECT_EQ(alive(pool), 8U);
}

TEST(Prestart, IsLimitedByTheCoresOverAllPools) {
  HostPool first(with_cores(3));
  HostPool second(with_cores(3));
  const Prestart small(first, fake_requirements(), 2);
  const Prestart large(second, fake_requirements(), 40);
  const Prestart another(first, fake_requirements(), 40);
  EXPECT_EQ(alive(first), 2U);
  EXPECT_EQ(alive(second), 1U);
}

TEST(Prestart, StartsUpToFourLightHostsForEachCoreInTurn) {
  for (const auto& [count, expected] : {std::pair{8U, 8U}, std::pair{9U, 2U}}) {
    HostPool pool(with_cores(2));
    const Prestart prestart(pool, fake_requirements(), count, true);
    eventually([&] {
      const auto hosts = pool.view().hosts;
      const auto starting = std::ranges::count(hosts, HostState::starting, [](const auto& host) { return host.state; });
      EXPECT_LE(starting, 2);
      return starting == 0;
    });
    EXPECT_EQ(alive(pool), expected);
  }
}

TEST(Prestart, IsLimitedByFreeMemory) {
  HostPool pool({.prestarted_hosts = 40, .host_bytes = memory_headroom() / 10 * 3});
  const Prestart prestart(pool, fake_requirements(), 40);
  EXPECT_GE(alive(pool), 1U);
  EXPECT_LE(alive(pool), 3U);
}

TEST(Prestart, AndAnIteratorStartFewerHostsIfEachIsKnownToBeLarge) {
  HostPool pool(with_cores(40));
  HostRequirements large = fake_requirements();
  large.host_bytes = memory_headroom() / 10 * 6;
  const Prestart prestart(pool, large, 40);
  EXPECT_EQ(alive(pool), 1U);
  EXPECT_EQ(most_starting(large), 1U);
}

TEST(Prestart, KillsTheHostsThatNoOtherLoaderNeedsWhenDropped) {
  HostPool pool(with_cores(4));
  std::optional<Prestart> large(std::in_place, pool, fake_requirements("hang"), 40);
  std::optional<Prestart> small(std::in_place, pool, fake_requirements("hang"), 1);
  large.reset();
  EXPECT_EQ(alive(pool), 1U);
  small.reset();
  eventually([&] { return pool.view().hosts.empty(); });
}

TEST(Prestart, DoesNotPileUpProcessesWhenMadeAndDroppedInALoop) {
  HostPool pool(with_cores(2));
  for (int repeat = 0; repeat < 50; ++repeat) {
    const Prestart prestart(pool, fake_requirements(), 40);
    EXPECT_LE(pool.view().hosts.size(), 6U);
  }
}

TEST(Prestart, LeavesAnIteratorAllItsWorkersAndKeepsThemWarm) {
  HostPool pool(with_cores(2));
  {
    const Prestart prestart(pool, fake_requirements(), 5);
    run_epoch(pool, 5, fake_requirements());
  }
  EXPECT_EQ(alive(pool), 5U);
}

TEST(Prestart, ReplacesRetiredHostsWithinTheLimit) {
  HostPool pool(with_cores(2));
  const Prestart prestart(pool, without_reuse(), 5);
  run_epoch(pool, 5, without_reuse());
  await_exits(pool);
  EXPECT_EQ(alive(pool), 2U);
}

TEST(Prestart, ReplacesNoHostOnceDropped) {
  HostPool pool(with_cores(2));
  std::optional<Prestart> prestart(std::in_place, pool, without_reuse(), 2);
  run_epoch(pool, 2, without_reuse());
  prestart.reset();
  await_exits(pool);
  EXPECT_EQ(alive(pool), 0U);
}

}  // namespace
}  // namespace spawnloader::testing
