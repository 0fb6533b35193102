// Tests the creation, sharing and failure of segments.
#include "shm/segment.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "shm/usage.hpp"

namespace spawnloader::shm {
namespace {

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

}  // namespace
}  // namespace spawnloader::shm
