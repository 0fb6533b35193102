// Tests rings between threads, and their checks of the other side's position.
#include "shm/ring.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "shm/doorbell.hpp"

namespace spawnloader::shm {
namespace {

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

}  // namespace
}  // namespace spawnloader::shm
