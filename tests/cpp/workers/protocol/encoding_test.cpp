// Tests that messages and layouts survive encoding, and that invalid ones are rejected.
#include <gtest/gtest.h>

#include <random>

#include "shm/ring.hpp"
#include "workers/protocol/layout.hpp"
#include "workers/protocol/messages.hpp"

namespace spawnloader::workers {
namespace {

template <class Message>
std::string encoded(const Message& message) {
  std::string bytes;
  encode(message, bytes);
  return bytes;
}

Result random_result(std::mt19937_64& random) {
  Result result{.number = random(), .outcome = static_cast<Outcome>(random() % 4)};
  result.payload.assign(random() % 50, static_cast<char>(random()));
  for (auto* pieces : {&result.delivered, &result.kept}) {
    for (auto count = random() % 4; count > 0; --count) pieces->push_back({random(), random(), random()});
  }
  result.needed.assign(random() % 4, random());
  return result;
}

TEST(Protocol, MessagesSurviveTheRoundTripAndNoPrefixDoes) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const Result result = random_result(random);
    const std::string bytes = encoded(HostMessage(result));
    const auto decoded = std::get<Result>(decode_host_message(bytes));
    EXPECT_TRUE(Result::fields(decoded) == Result::fields(result));
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THROW(decode_host_message(bytes.substr(0, size)), shm::Corruption);
    }
    EXPECT_THROW(decode_host_message(bytes + "x"), shm::Corruption);
  }
}

TEST(Protocol, RefusesUnknownKindsAndFalseLengths) {
  std::string bytes = encoded(TrainerMessage(Task{.number = 1, .payload = "x"}));
  EXPECT_EQ(std::get<Task>(decode_trainer_message(bytes)).payload, "x");
  bytes.back() = '\x7f';  // The count of leases.
  EXPECT_THROW(decode_trainer_message(bytes), shm::Corruption);
  EXPECT_THROW(decode_trainer_message(std::string("\x63\0\0\0\0\0\0\0", 8)), shm::Corruption);
}

TEST(Layout, RefusesALeafOutsideItsRegion) {
  const auto decode = [](const Layout::Leaf& leaf) {
    return decode_layout(encode(Layout{.leaves = {leaf}}), {96}).leaves.size();
  };
  const Format grid = Format::contiguous(Kind::floating, 4, {4, 6});
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  EXPECT_EQ(decode({0, 0, grid}), 1U);
  const std::vector<Layout::Leaf> bad{{0, 4, grid},
                                      {1, 0, grid},
                                      {0, ~std::size_t{0}, grid},
                                      {0, 0, {Kind::floating, 3, {1}, {1}}},
                                      {0, 0, {Kind::floating, 4, {2}, {-1}}},
                                      {0, 0, {Kind::floating, 4, {-1}, {0}}},
                                      {0, 0, {Kind::floating, 4, {2}, {}}},
                                      {0, 0, {Kind::floating, 4, {5}, {huge}}},
                                      {0, 0, {Kind::floating, 4, {huge, huge}, {0, 0}}},
                                      {0, 0, Format::contiguous(Kind::floating, 4, std::vector<std::int64_t>(65, 1))}};
  for (const auto& leaf : bad) EXPECT_THROW(decode(leaf), shm::Corruption);
}

}  // namespace
}  // namespace spawnloader::workers
