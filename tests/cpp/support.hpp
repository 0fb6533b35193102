// Helpers for tests that drive worker groups on the fake host.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <string>
#include <thread>

#include "workers/memory/unpack.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace spawnloader::testing {

using namespace std::chrono_literals;
using namespace workers;

std::string fake_host_program();

/// Returns the message of the exception that `work` throws.
template <class Expected>
std::string error_text(const auto& work) {
  try {
    work();
  } catch (const Expected& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

inline HostRequirements fake_requirements(const std::string& fault_at_start = "none") {
  const Command command{.program = fake_host_program(), .arguments = {fault_at_start}};
  return {.launch = std::make_shared<LaunchSpec>(
              LaunchSpec{.commands = {command}, .kind = "fake", .version = fault_at_start})};
}

inline WorkerGroup::Options options(std::size_t workers, HostRequirements requirements = fake_requirements()) {
  return {.requirements = std::move(requirements), .schedule = {.workers = workers}};
}

inline std::vector<std::string> payloads(std::size_t workers, const std::string& payload = "") {
  std::vector<std::string> all(workers, payload);
  return all;
}

inline std::string fill(std::size_t size, int value) {
  return "fill " + std::to_string(size) + " " + std::to_string(value % 256) + " ";
}

struct Batch {
  std::size_t worker;
  Outcome outcome;
  std::string text;
  std::vector<Array> leaves;

  bool is_filled_with(int value) const {
    return !leaves.empty() && std::ranges::all_of(leaves, [&](const Array& leaf) {
      const std::span bytes(leaf.data.get(), leaf.format.bytes());
      return std::ranges::count(bytes, static_cast<std::byte>(value)) == std::ssize(bytes);
    });
  }
};

inline Batch open(Delivery delivery) {
  Unpacked unpacked = unpack(delivery.payload, std::move(delivery.blocks));
  return {delivery.worker, delivery.outcome, std::string(unpacked.structure), std::move(unpacked.leaves)};
}

/// Throws if the next event is of another kind.
template <class Expected>
Expected expect(WorkerGroup& group) {
  for (;;) {
    Event event = group.next();
    if (const auto* death = std::get_if<Death>(&event); death != nullptr && !std::is_same_v<Expected, Death>) {
      throw std::runtime_error("a worker died: " + death->activity.exit.value_or(Exit()).description);
    }
    if (!std::holds_alternative<Nothing>(event)) return std::get<Expected>(std::move(event));
  }
}

inline Batch next_batch(WorkerGroup& group) { return open(expect<Delivery>(group)); }

inline Batch round_trip(WorkerGroup& group, const std::string& task) {
  group.submit(task);
  return next_batch(group);
}

inline void finish(WorkerGroup& group) {
  group.stop();
  expect<Finished>(group);
}

/// Waits for the condition. If it never holds, the test's deadline ends the wait.
void eventually(const auto& condition) {
  while (!condition()) std::this_thread::sleep_for(1ms);
}

inline std::size_t count(const HostPool& pool, HostState state) {
  const auto hosts = pool.view().hosts;
  return static_cast<std::size_t>(std::ranges::count(hosts, state, &HostPool::HostView::state));
}

inline std::int64_t pid_of(WorkerGroup& group, std::size_t worker) { return group.activity(worker, shm::never).pid; }

}  // namespace spawnloader::testing
