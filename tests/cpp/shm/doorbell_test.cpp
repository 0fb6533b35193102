// Tests that a doorbell loses no ring.
#include "shm/doorbell.hpp"

#include <gtest/gtest.h>

namespace spawnloader::shm {
namespace {

using namespace std::chrono_literals;

TEST(Doorbell, RingsMergeAndAreNotLost) {
  const auto own = Doorbell::create();
  const auto other = Doorbell::open(own.name());
  other.ring();
  other.ring();
  EXPECT_TRUE(own.wait());
  EXPECT_FALSE(own.wait(Clock::now() + 5ms));
}

}  // namespace
}  // namespace spawnloader::shm
