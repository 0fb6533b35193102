// Tests the allocator of blocks.
#include "shm/pool.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "shm/usage.hpp"

namespace spawnloader::shm {
namespace {

std::span<std::byte> bytes_of(const Pool& pool, Extent extent) {
  return pool.segment(extent.segment)->bytes().subspan(extent.offset, extent.size);
}

TEST(Pool, BlocksNeverOverlapAndEverythingComesBack) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    Pool pool;
    std::vector<std::pair<Extent, std::byte>> live;
    std::size_t used = 0;
    const auto free_one = [&] {
      std::swap(live[random() % live.size()], live.back());
      auto& [extent, mark] = live.back();
      const auto bytes = bytes_of(pool, extent);
      ASSERT_EQ(std::memcmp(bytes.data(), std::vector(bytes.size(), mark).data(), bytes.size()), 0) << "seed " << seed;
      // Sometimes only a part of the block is freed.
      const std::size_t size = random() % 3 == 0 ? round_up(1 + random() % extent.size) : extent.size;
      pool.free({extent.segment, extent.offset, size});
      used -= size;
      extent = {extent.segment, extent.offset + size, extent.size - size};
      if (extent.size == 0) live.pop_back();
    };
    for (int step = 0; step < 400; ++step) {
      if (!live.empty() && random() % 2 == 0) {
        free_one();
      } else {
        const std::size_t size = 1 + random() % (std::size_t{1} << (random() % 20));
        const Extent extent = pool.allocate(size);
        ASSERT_EQ(extent.size, round_up(size));
        ASSERT_EQ(extent.offset % block_alignment, 0U);
        live.emplace_back(extent, static_cast<std::byte>(step));
        std::memset(bytes_of(pool, extent).data(), step, extent.size);
        used += extent.size;
      }
      ASSERT_EQ(pool.used(), used);
    }
    while (!live.empty() && !HasFatalFailure()) free_one();
    pool.trim();
    EXPECT_EQ(pool.capacity(), 0U);
  }
}

TEST(Pool, FreedNeighboursMerge) {
  Pool pool;
  const std::vector blocks{pool.allocate(300'000), pool.allocate(300'000), pool.allocate(300'000)};
  const std::size_t capacity = pool.capacity();
  for (const std::size_t index : {0U, 2U, 1U}) pool.free(blocks[index]);
  EXPECT_EQ(pool.allocate(900'000).segment, blocks[0].segment);
  EXPECT_EQ(pool.capacity(), capacity);
}

TEST(Pool, RefusesADoubleFree) {
  Pool pool;
  pool.allocate(64);
  const Extent extent = pool.allocate(64);
  pool.free(extent);
  EXPECT_THROW(pool.free(extent), std::logic_error);
}

TEST(Pool, NeverReusesAnAbandonedBlock) {
  Pool pool;
  const Extent neighbour = pool.allocate(64);
  pool.abandon(pool.allocate(64));
  EXPECT_NE(pool.allocate(64).segment, neighbour.segment);
  pool.free(neighbour);
  EXPECT_EQ(pool.take_removed(), std::vector{neighbour.segment});
}

TEST(Pool, KeepingManyBlocksTakesFewSegments) {
  Pool pool;
  const auto before = usage().segments;
  for (int block = 0; block < 20'000; ++block) pool.allocate(20'000);
  EXPECT_LT(usage().segments - before, 60U);
  EXPECT_LT(pool.capacity(), pool.used() * 5 / 4);
}

}  // namespace
}  // namespace spawnloader::shm
