// Tests segments, doorbells, rings and the allocator.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "shm/doorbell.hpp"
#include "shm/pool.hpp"
#include "shm/ring.hpp"
#include "shm/usage.hpp"

namespace spawnloader::shm {
namespace {

using namespace std::chrono_literals;

TEST(Segment, SharesBytesByName) {
  const auto made = Segment::create(100'000);
  const auto opened = Segment::open(made.name(), made.size());
  EXPECT_EQ(std::ranges::count(made.bytes(), std::byte{0}), 100'000);
  opened.bytes().back() = std::byte{7};
  EXPECT_EQ(made.bytes().back(), std::byte{7});
}

TEST(Segment, CopyOnWriteKeepsWritesPrivate) {
  const auto made = Segment::create(4096);
  made.bytes()[0] = std::byte{1};
  const auto copy = Segment::open(made.name(), made.size(), Access::copy_on_write);
  EXPECT_EQ(copy.bytes()[0], std::byte{1});
  copy.bytes()[0] = std::byte{2};
  EXPECT_EQ(made.bytes()[0], std::byte{1});
}

TEST(Segment, NameGoesWithItsCreatorAndIsNeverAnothersLater) {
  const std::string name = Segment::create(4096).name();
  const auto successor = Segment::create(4096);
  EXPECT_NE(successor.name(), name);
  EXPECT_THROW(Segment::open(name, 4096), std::system_error);
}

TEST(Segment, RefusesAViewLargerThanItself) {
  const auto made = Segment::create(4096);
  EXPECT_THROW(Segment::open(made.name(), 1 << 20), std::system_error);
}

TEST(Segment, InjectedFailureIsTheSystemsOutOfMemoryError) {
  inject_memory_failures(1, 1);
  const auto first = Segment::create(64);
  try {
    Segment::create(64);
    FAIL() << "no error";
  } catch (const std::system_error& error) {
    EXPECT_TRUE(is_exhaustion(error));
  }
  EXPECT_EQ(Segment::create(64).size(), 64U);
}

TEST(Doorbell, RingsMergeAndAreNotLost) {
  const auto own = Doorbell::create();
  const auto other = Doorbell::open(own.name());
  other.ring();
  other.ring();
  EXPECT_TRUE(own.wait());
  EXPECT_FALSE(own.wait(Clock::now() + 5ms));
}

TEST(Ring, CarriesAnyStreamBetweenSleepingThreads) {
  for (const std::size_t capacity : {1U, 7U, 4096U}) {
    std::mt19937 random(static_cast<unsigned>(capacity));
    std::string sent(std::min<std::size_t>(capacity * 300, 200'000), '\0');
    std::ranges::generate(sent, [&] { return static_cast<char>(random()); });
    RingState state{};
    std::vector<std::byte> buffer(capacity);
    const auto room = Doorbell::create();
    const auto bytes = Doorbell::create();

    std::thread writing([&] {
      RingWriter writer(state, buffer);
      for (auto rest = std::as_bytes(std::span(sent)); !rest.empty();) {
        const std::size_t count = writer.write(rest.first(std::min<std::size_t>(rest.size(), 1 + random() % 5000)));
        rest = rest.subspan(count);
        if (writer.take_wake_request()) bytes.ring();
        if (count == 0 && writer.sleep_until_room()) room.wait();
      }
    });
    RingReader reader(state, buffer);
    std::string received;
    while (received.size() < sent.size()) {
      if (reader.read(received) == 0 && reader.sleep_until_bytes()) bytes.wait();
      if (reader.take_wake_request()) room.ring();
    }
    writing.join();
    EXPECT_EQ(received, sent);
  }
}

TEST(Ring, RefusesImpossiblePositions) {
  RingState state{};
  std::vector<std::byte> buffer(16);
  RingReader reader(state, buffer);
  RingWriter writer(state, buffer);
  std::string out;
  state.written = 17;
  state.read = 1;
  EXPECT_THROW(reader.read(out), Corruption);
  EXPECT_THROW(writer.write(buffer), Corruption);
}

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
