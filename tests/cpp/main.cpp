// Runs the C++ tests, each with a deadline and a check for leaked segments.
#include <gtest/gtest.h>

#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <thread>

#include "shm/usage.hpp"
#include "support.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::testing {
namespace {

/// Gives every test a deadline, and fails one that leaves a segment mapped.
class DeadlineAndLeakCheck final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& test) override {
    segments_ = shm::usage().segments;
    done_ = false;
    watchdog_ = std::thread([this, &test] {
      std::unique_lock lock(mutex_);
      if (ended_.wait_for(lock, std::chrono::minutes(2), [&] { return done_; })) return;
      std::cerr << test.test_suite_name() << "." << test.name() << " passed its deadline\n";
      std::_Exit(1);
    });
  }

  void OnTestEnd(const ::testing::TestInfo& /*test*/) override {
    shm::inject_memory_failures(0, 0);
    EXPECT_EQ(shm::usage().segments, segments_) << "the test left shared memory mapped";
    {
      const std::scoped_lock lock(mutex_);
      done_ = true;
    }
    ended_.notify_one();
    watchdog_.join();
  }

  std::uint64_t segments_ = 0;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool done_ = false;
  std::thread watchdog_;
};

}  // namespace

std::string fake_host_program() {
  std::filesystem::path path = own_program().parent_path() / "spawnloader_fake_host";
  if (!std::filesystem::exists(path)) path += ".exe";
  return to_utf8(path);
}

}  // namespace spawnloader::testing

int main(int argc, char** argv) try {
  ::testing::InitGoogleTest(&argc, argv);
  ::testing::UnitTest::GetInstance()->listeners().Append(new spawnloader::testing::DeadlineAndLeakCheck);
  return RUN_ALL_TESTS();
} catch (const std::exception&) {
  return 1;
}
