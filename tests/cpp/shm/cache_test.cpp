// Tests the cache through several views, as several processes would have them.
#include "shm/cache.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "shm/usage.hpp"

namespace spawnloader::shm {
namespace {

using Blob = std::vector<std::byte>;

Cache another_view(const Cache& cache) { return Cache::open(cache.index().name(), cache.index().size()); }
Cache::Key key_of(const Cache& cache, std::size_t number) {
  return cache.key(std::as_bytes(std::span(&number, 1)), {});
}
Blob blob_of(std::size_t number) { return Blob(number * 37 % 5000, static_cast<std::byte>(number)); }

bool store_blob(Cache& cache, std::size_t number) {
  return cache.store(key_of(cache, number), blob_of(number + 1), blob_of(number), false);
}

bool is_blob(const Cache::Entry& entry, std::size_t number) {
  return std::ranges::equal(entry.note, blob_of(number + 1)) && std::ranges::equal(entry.data, blob_of(number));
}

TEST(Cache, StoresOnlyWhereItsCreatorHasMadeRoom) {
  Cache cache = Cache::create(0);
  Cache view = another_view(cache);
  EXPECT_FALSE(view.admits(100, false));
  EXPECT_FALSE(store_blob(view, 7));
  EXPECT_GT(cache.counters().offered, 100U);
  ASSERT_TRUE(cache.grow(4096));
  EXPECT_TRUE(view.admits(100, false));
  EXPECT_TRUE(store_blob(view, 7));
  EXPECT_FALSE(store_blob(view, 100));
  const auto entry = cache.find(key_of(cache, 7));
  EXPECT_TRUE(entry && is_blob(*entry, 7));
  EXPECT_FALSE(cache.find(key_of(cache, 100)));
}

TEST(Cache, KeysTellContentFromContext) {
  const Cache cache = Cache::create(0);
  const Blob one(3, std::byte{1});
  EXPECT_EQ(cache.key(one, {}), another_view(cache).key(one, {}));
  EXPECT_NE(cache.key(one, {}), cache.key({}, one));
}

TEST(Cache, RemembersTheFirstUseOfAFileAndCountsItsNeedsOnce) {
  Cache cache = Cache::create(0);
  const Cache::Key file = key_of(cache, 1);
  EXPECT_EQ(cache.see(file, blob_of(1)), Cache::Sighting::first);
  EXPECT_EQ(cache.see(file, blob_of(2)), Cache::Sighting::other_use);
  cache.note_need(file, false, 1 << 20);
  cache.note_need(file, false, 1 << 20);
  EXPECT_EQ(cache.see(file, blob_of(1)), Cache::Sighting::same_use);
  EXPECT_EQ(cache.counters().needed >> 20U, 1U);
}

TEST(Cache, FilesThatAreSeenOnceTakeOnlySoMuch) {
  Cache cache = Cache::create(0);
  EXPECT_FALSE(cache.admits(Cache::first_sight_limit, true));
  EXPECT_EQ(cache.counters().offered, 0U);
  cache.admits(Cache::first_sight_limit, false);
  EXPECT_GT(cache.counters().offered_again, Cache::first_sight_limit);
}

TEST(Cache, AnEntryOutlivesItsSegmentsRemovalAndItsKeyCanBeStoredAgain) {
  Cache cache = Cache::create(0);
  Cache view = another_view(cache);
  const std::uint64_t before = usage().segments;
  cache.grow(1 << 16);
  store_blob(view, 9);
  auto held = view.find(key_of(view, 9));
  EXPECT_EQ(cache.shrink(), 1U << 16U);
  EXPECT_FALSE(view.find(key_of(view, 9)));
  view.forget_removed();
  EXPECT_TRUE(held && is_blob(*held, 9));
  held.reset();
  EXPECT_EQ(usage().segments, before);
  cache.grow(1 << 16);
  store_blob(view, 9);
  cache.grow(1 << 16);
  cache.trim();
  EXPECT_EQ(cache.counters().capacity, 1U << 16U);
  EXPECT_TRUE(cache.find(key_of(cache, 9)));
}

TEST(Cache, ReadersNeverSeeHalfAnEntry) {
  constexpr std::size_t count = 3000;
  Cache cache = Cache::create(0);
  cache.grow(4 << 20);
  std::atomic<int> found = 0;
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed, view = another_view(cache)]() mutable {
      std::mt19937 random(seed);
      for (std::size_t step = 0; step < count; ++step) {
        const std::size_t number = random() % count;
        const auto entry = view.find(key_of(view, number));
        ++(entry && !is_blob(*entry, number) ? wrong : found);
        if (!entry && !store_blob(view, number)) --found;
        view.forget_removed();
      }
    });
  }
  for (int round = 0; round < 20; ++round) {
    cache.grow(1 << 20);
    if (round % 2 == 0) cache.shrink();
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
  EXPECT_GT(found, 1000);
}

TEST(Cache, ADamagedIndexLeadsNowhereOutsideItsSegments) {
  Cache cache = Cache::create(0);
  cache.grow(1 << 20);
  for (std::size_t number = 0; number < 100; ++number) store_blob(cache, number);
  Cache view = another_view(cache);
  std::mt19937 random(1);
  // The first 16 bytes are the version and the seed. Bytes that are zero would mostly be damaged to no effect.
  for (std::byte& each : cache.index().bytes().subspan(16)) {
    if (each != std::byte{0} && random() % 16 == 0) each = static_cast<std::byte>(random());
  }
  for (std::size_t number = 0; number < 100; ++number) {
    const auto entry = view.find(key_of(view, number));
    EXPECT_TRUE(!entry || is_blob(*entry, number));
  }
  const Segment other = Segment::create(cache.index().size());
  EXPECT_THROW(Cache::open(other.name(), other.size()), std::invalid_argument);
}

}  // namespace
}  // namespace spawnloader::shm
